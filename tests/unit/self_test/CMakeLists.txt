warpstop_test(self_test USES warpstop_cuda_device warpstop_preempt warpstop_simulator)
add_dependencies(test_self_test warpstop-self-test corpus)

add_test(NAME self_test_gpu COMMAND test_self_test --test-suite=any-device)
set_tests_properties(self_test_gpu PROPERTIES LABELS gpu ENVIRONMENT TEST_DEVICE=gpu)
