set(folder ${TEST_DATA}/simulated_cuda)
warpstop_cuda_program(${folder}/calls calls.cu -arch=sm_90 -O3 -lcuda)
warpstop_cuda_program(${folder}/static ${PROJECT_SOURCE_DIR}/examples/reduce.cu -arch=sm_90 -lineinfo -cudart=static)
add_custom_target(simulated_cuda_programs ALL DEPENDS ${folder}/calls ${folder}/static)

set(run ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
add_test(NAME simulated_cuda COMMAND ${run})
add_test(NAME simulated_cuda_gpu COMMAND ${run} --device 0 like_a_gpu)
set_tests_properties(simulated_cuda_gpu PROPERTIES LABELS gpu)
