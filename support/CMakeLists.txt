warpstop_layer(support USES Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(warpstop_support SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
