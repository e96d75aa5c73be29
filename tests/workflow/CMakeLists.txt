warpstop_cuda_program(${TEST_DATA}/workflow/census census.cu -arch=sm_90 -O3)
add_custom_target(workflow_programs ALL DEPENDS ${TEST_DATA}/workflow/census)

warpstop_program_suite(workflow workflow_programs ${CMAKE_CURRENT_SOURCE_DIR}/run.py)
add_test(NAME workflow_gpu COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR} --device 0 --jobs 1)
set_tests_properties(workflow_gpu PROPERTIES LABELS gpu)
