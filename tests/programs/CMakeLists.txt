set(folder ${TEST_DATA}/programs)
set(optimized -arch=sm_90 -O3 -lineinfo)

# product(NAME SOURCE nvcc-flag...): a program, or with -cubin, -fatbin or -ptx a file for one to load.
macro(product name source)
  warpstop_cuda_program(${folder}/${name} ${source} ${ARGN})
  list(APPEND products ${folder}/${name})
endmacro()

product(reduce reduce.cu ${optimized})
product(reduce-G reduce.cu -arch=sm_90 -G)
product(reduce-ptx reduce.cu -arch=compute_90 -code=compute_90 -O3 -lineinfo)
product(libreduce.so reduce.cu ${optimized} -shared -Xcompiler=-fPIC)
product(launches launches.cu ${optimized})
product(launches-per-thread launches.cu ${optimized} --default-stream=per-thread)
product(sharing sharing.cu ${optimized})
product(sharing-G sharing.cu -arch=sm_90 -G)
product(sharing-rdc sharing.cu ${optimized} -rdc=true)
product(stops stops.cu ${optimized})
product(features features.cu ${optimized})
product(graphs graphs.cu ${optimized})
product(waiting waiting.cu ${optimized})
product(attributes attributes.cu ${optimized})
product(driver driver.cu -arch=sm_90 -cudart=none -x c++ -lcuda)
product(module.cubin module.cu ${optimized} -cubin)
product(other.cubin other.cu ${optimized} -cubin)
product(module.fatbin module.cu ${optimized} -fatbin)
product(module.ptx module.cu ${optimized} -ptx)

# These find the library from their own place, so that a build tree can be copied elsewhere.
set(with_library -L${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -Xlinker=--no-as-needed -lwarpstop -Xlinker=-rpath,$ORIGIN/../../lib)
product(reduce-linked reduce.cu ${optimized} ${with_library})
product(api api.cu ${optimized} -I${PROJECT_SOURCE_DIR}/include ${with_library})
add_custom_target(programs ALL DEPENDS ${products})
add_dependencies(programs libwarpstop)

warpstop_program_suite(programs programs --timeout=40)
warpstop_pytest(programs_gpu --timeout=40 --stop-seconds=60 -nauto)
set_tests_properties(programs_gpu PROPERTIES RUN_SERIAL ON) # one case measures the GPU's speed
