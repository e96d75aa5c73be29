warpstop_cubin(${TEST_DATA}/dap/kernels.cubin kernels.cu -arch=sm_90 -G)
add_custom_target(dap_cubins ALL DEPENDS ${TEST_DATA}/dap/kernels.cubin)

# The client, dap-python, is in the set-up's own environment.
add_test(NAME dap COMMAND ${PROJECT_SOURCE_DIR}/.tools/venv/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/run.py
                          --build ${PROJECT_BINARY_DIR})
