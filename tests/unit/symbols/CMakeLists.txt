set(cubins)
macro(symbols_cubin name)
  warpstop_cubin(${TEST_DATA}/symbols/${name}.cubin program.cu -w ${ARGN})
  list(APPEND cubins ${TEST_DATA}/symbols/${name}.cubin)
endmacro()
symbols_cubin(debug -arch=sm_90 -G)
symbols_cubin(debug.sm_75 -arch=sm_75 -G)
symbols_cubin(debug.sm_120 -arch=sm_120 -G)
symbols_cubin(lines -arch=sm_90 -lineinfo)
symbols_cubin(lines.sm_86 -arch=sm_86 -lineinfo)
symbols_cubin(bare -arch=sm_90)

# Two translation units in one cubin: the device linker joins their debug sections, and gets some of it wrong.
foreach(build IN ITEMS "debug;-G" "lines;-lineinfo")
  list(POP_FRONT build name)
  set(linked ${TEST_DATA}/symbols/${name}.linked.cubin)
  set(sources ${CMAKE_CURRENT_SOURCE_DIR}/program.cu ${CMAKE_CURRENT_SOURCE_DIR}/library.cu)
  add_custom_command(OUTPUT ${linked} DEPENDS ${sources} scale.cuh VERBATIM
                     COMMAND ${NVCC} -w -arch=sm_90 ${build} -rdc=true -dlink -cubin ${sources} -o ${linked})
  list(APPEND cubins ${linked})
endforeach()

foreach(source IN ITEMS program.cu library.cu scale.cuh)
  configure_file(${source} ${TEST_DATA}/symbols/${source} COPYONLY)
endforeach()

warpstop_test(symbols USES warpstop_symbols warpstop_preempt warpstop_simulator DEPENDS ${cubins})
