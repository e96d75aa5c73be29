warpstop_layer(agent USES warpstop_protocol warpstop_cuda_launches)
warpstop_cold(warpstop_agent)
target_include_directories(warpstop_agent PUBLIC ${PROJECT_SOURCE_DIR}/include)

# The entry points belong to the shared library alone: the CLI links this layer too, and must not inject itself.
get_target_property(sources warpstop_agent SOURCES)
list(FILTER sources EXCLUDE REGEX "/entry\\.cpp$")
set_target_properties(warpstop_agent PROPERTIES SOURCES "${sources}")

add_library(libwarpstop SHARED entry.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(libwarpstop PROPERTIES OUTPUT_NAME warpstop LINK_DEPENDS ${exports})
target_include_directories(libwarpstop INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(libwarpstop PRIVATE warpstop_agent ${CMAKE_DL_LIBS})
# The library's threads outlive a dlclose().
target_link_options(libwarpstop PRIVATE ${OWN_CXX_LIBRARY} LINKER:-z,nodelete LINKER:-z,defs
                    LINKER:--version-script=${exports} LINKER:--undefined=warpstop_version)
