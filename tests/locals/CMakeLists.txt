add_executable(check_locals check.cpp)
target_link_libraries(check_locals PRIVATE warpstop_expression warpstop_preempt warpstop_simulator)

# The further seeds each give a line to code that is no part of it, in a way that the first 25 do not.
warpstop_pytest(locals test_locals.py --nvcc=${NVCC} --kernels=25 --also=20199,20368,20481,40095,40385,50077,60088,70305,110149)
# nvcc has one compiler for sm_90 and before, and another from sm_100 on.
if(120 IN_LIST WARPSTOP_TEST_ARCHS)
  warpstop_pytest(locals_sm_120 test_locals.py --nvcc=${NVCC} --kernels=10 --arch=120)
endif()

warpstop_pytest(toolchains test_toolchains.py --nvcc=${NVCC})

add_executable(check_inferred check_inferred.cpp)
target_link_libraries(check_inferred PRIVATE warpstop_expression warpstop_replay)
plain_only(triton test_triton.py)
warpstop_pytest(inferred test_inferred.py test_names.py ${triton} --nvcc=${NVCC} --kernels=25)
warpstop_pytest(triton_gpu test_triton.py)

if(NOT SANITIZED)
  warpstop_pytest(numba test_numba.py --nvcc=${NVCC} --kernels=6)
  # In each of the further seeds, LLVM leaves an operation's place on a statement that makes another value.
  warpstop_pytest(random_tiles test_random_tiles.py --kernels=16 --also=112,345,1275,1377,1571,1670,2027,10493,10746,20111,20209,20448,40504,60965)
endif()
