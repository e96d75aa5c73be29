set(folder ${TEST_DATA}/simulator)
set(flags -arch=sm_90 -Xptxas --suppress-stack-size-warning)
warpstop_cubin(${folder}/O3.cubin kernels.cu ${flags} -O3)
warpstop_cubin(${folder}/G.cubin kernels.cu ${flags} -G)
warpstop_cubin(${folder}/rdc.cubin kernels.cu ${flags} -rdc=true -Xnvlink --suppress-stack-size-warning)
warpstop_cubin(${folder}/waiting.cubin waiting.cu ${flags} -O3)
warpstop_test(simulator USES warpstop_simulator
              DEPENDS ${folder}/O3.cubin ${folder}/G.cubin ${folder}/rdc.cubin ${folder}/waiting.cubin)
set_target_properties(test_simulator PROPERTIES UNITY_BUILD ON)
