set(run ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
add_test(NAME stepping COMMAND ${run} --device sim --moves 12)
add_test(NAME stepping_gpu COMMAND ${run} --device 0 divergence/ blocks/ calls/)
set_tests_properties(stepping_gpu PROPERTIES LABELS gpu)
