set(folder ${TEST_DATA}/differential)
set(flags -G -arch=sm_90 -Xptxas=-suppress-stack-size-warning)
warpstop_cubin(${folder}/kernels.cubin kernels.cu ${flags})
warpstop_cuda_program(${folder}/program main.cu ${flags})
add_custom_target(differential ALL DEPENDS ${folder}/kernels.cubin ${folder}/program)

set(run ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
add_test(NAME differential_gpu COMMAND ${run} --device 0)
set_tests_properties(differential_gpu PROPERTIES LABELS gpu)
