warpstop_cuda_program(${TEST_DATA}/workflow/census census.cu -arch=sm_90 -O3)
add_custom_target(workflow_programs DEPENDS ${TEST_DATA}/workflow/census)
add_dependencies(gpu_test_data workflow_programs)

set(run ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
add_test(NAME workflow COMMAND ${run} unprivileged)
add_test(NAME workflow_gpu COMMAND ${run} --device 0 --jobs 1)
set_tests_properties(workflow_gpu PROPERTIES LABELS gpu)
