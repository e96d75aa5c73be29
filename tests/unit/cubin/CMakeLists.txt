warpstop_cubin(${TEST_DATA}/cubin/small.cubin small.cu -arch=sm_90 -O3)
warpstop_test(cubin USES warpstop_cubin DEPENDS ${TEST_DATA}/cubin/small.cubin)
