warpstop_cubin(${TEST_DATA}/agent/saxpy.cubin ../e2e/kernels/saxpy.cu -arch=sm_90 -G)
add_executable(agent_host host.cpp ${TEST_DATA}/agent/saxpy.cubin)
target_compile_options(agent_host PRIVATE -O0)
target_link_libraries(agent_host PRIVATE warpstop_agent warpstop_simulator)

add_executable(agent_linked linked.c)
target_link_libraries(agent_linked PRIVATE libwarpstop)
set_target_properties(agent_linked PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

warpstop_pytest(agent -nauto)
