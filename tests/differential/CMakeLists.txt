set(folder ${TEST_DATA}/differential)
set(flags -G -arch=sm_90 -Xptxas=-suppress-stack-size-warning)
warpstop_cubin(${folder}/kernels.cubin kernels.cu ${flags})
warpstop_cuda_program(${folder}/program main.cu ${flags})
add_custom_target(differential ALL DEPENDS ${folder}/kernels.cubin ${folder}/program)

warpstop_pytest(differential)
warpstop_pytest(differential_gpu)

# The recordings hold for the code that this version of nvcc makes. CTest lists a disabled test as not run.
execute_process(COMMAND ${NVCC} --version OUTPUT_VARIABLE nvcc_version)
if(NOT nvcc_version MATCHES "release 13\\.0,")
  message(STATUS "The differential test on the simulator is disabled: its recordings are for CUDA 13.0")
  set_tests_properties(differential PROPERTIES DISABLED ON)
endif()
