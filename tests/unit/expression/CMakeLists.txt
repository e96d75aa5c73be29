warpstop_cubin(${TEST_DATA}/expression/operands.cubin operands.cu -arch=sm_90 -G)
warpstop_test(expression USES warpstop_cuda_device warpstop_expression warpstop_preempt warpstop_simulator
              DEPENDS ${TEST_DATA}/expression/operands.cubin)

add_test(NAME expression-gpu COMMAND test_expression --test-suite=conditions)
set_tests_properties(expression-gpu PROPERTIES LABELS gpu ENVIRONMENT TEST_DEVICE=gpu)
