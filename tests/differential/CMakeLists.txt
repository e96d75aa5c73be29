set(folder ${TEST_DATA}/differential)
set(flags -G -arch=sm_90 -Xptxas=-suppress-stack-size-warning)
warpstop_cubin(${folder}/kernels.cubin kernels.cu ${flags})
warpstop_cuda_program(${folder}/program main.cu ${flags})
add_custom_target(differential ALL DEPENDS ${folder}/kernels.cubin ${folder}/program)

set(run ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
# Several cuda-gdbs on one GPU lose their kernels, or hang.
add_test(NAME differential_gpu COMMAND ${run} --device 0 -j1)
set_tests_properties(differential_gpu PROPERTIES LABELS gpu)

# The recordings hold for the code that this version of nvcc makes.
execute_process(COMMAND ${NVCC} --version OUTPUT_VARIABLE nvcc_version)
if(nvcc_version MATCHES "release 13\\.0,")
  add_test(NAME differential COMMAND ${run} --device sim --recorded ${CMAKE_CURRENT_SOURCE_DIR}/recorded)
else()
  message(STATUS "The differential test on the simulator is left out: its recordings are for CUDA 13.0")
endif()
