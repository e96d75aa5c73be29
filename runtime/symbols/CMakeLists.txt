warpstop_layer(symbols USES warpstop_state ${CMAKE_DL_LIBS})
