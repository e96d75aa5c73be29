warpstop_cuda_program(${TEST_DATA}/workflow/census census.cu -arch=sm_90 -O3)
add_custom_target(workflow_programs ALL DEPENDS ${TEST_DATA}/workflow/census)

warpstop_program_suite(workflow workflow_programs)
warpstop_pytest(workflow_gpu)
