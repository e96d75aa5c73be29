warpstop_cuda_program(${TEST_DATA}/catching/bugs bugs.cu -arch=sm_90 -O3 -lineinfo -lcuda)
add_custom_target(catching_program DEPENDS ${TEST_DATA}/catching/bugs)
# That target's folder comes later.
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL add_dependencies gpu_test_data catching_program)

set(options --build ${PROJECT_BINARY_DIR})
add_test(NAME false_alarms COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/false_alarms.py ${options} --device sim)
foreach(sm IN LISTS WARPSTOP_TEST_ARCHS)
  add_test(NAME false_alarms_sm_${sm} COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/false_alarms.py ${options} --arch ${sm} corpus/blocks corpus/calls corpus/variables)
endforeach()
add_test(NAME false_alarms_gpu COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/false_alarms.py ${options} --device 0 -j 4 "[O3]")
add_test(NAME catching_gpu COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/jobs.py ${options} --device 0 -j 4)
set_tests_properties(false_alarms_gpu catching_gpu PROPERTIES LABELS gpu)
