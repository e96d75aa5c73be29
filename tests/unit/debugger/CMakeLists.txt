warpstop_cubin(${TEST_DATA}/control/flow.cubin ../../e2e/control/flow.cu -arch=sm_90 -O3 -lineinfo)
configure_file(${PROJECT_SOURCE_DIR}/docs/commands.md ${TEST_DATA}/control/commands.md COPYONLY)
warpstop_test(debugger USES warpstop_commands warpstop_debugger warpstop_simulator DEPENDS ${TEST_DATA}/control/flow.cubin)
