add_executable(check_locals check.cpp)
target_link_libraries(check_locals PRIVATE warpstop_expression warpstop_preempt warpstop_simulator)

# nvcc has one compiler for sm_90 and before, and another from sm_100 on.
set(run ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR} --nvcc ${NVCC})
# The further seeds each give a line to code that is no part of it, in a way that the first 25 do not.
add_test(NAME locals COMMAND ${run} --kernels 25 --also 20199 20368 20481 40095 40385 50077 60088 70305)
if(120 IN_LIST WARPSTOP_TEST_ARCHS)
  add_test(NAME locals_sm_120 COMMAND ${run} --kernels 10 --arch 120)
endif()

add_test(NAME toolchains COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/toolchains.py --build ${PROJECT_BINARY_DIR}
                                 --nvcc ${NVCC})
