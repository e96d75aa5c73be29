warpstop_cubin(${TEST_DATA}/dap/kernels.cubin kernels.cu -arch=sm_90 -G)
add_custom_target(dap_cubins ALL DEPENDS ${TEST_DATA}/dap/kernels.cubin)

warpstop_pytest(dap)
