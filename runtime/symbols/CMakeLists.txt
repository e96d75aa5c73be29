warpstop_layer(symbols USES warpstop_state warpstop_sass ${CMAKE_DL_LIBS})
