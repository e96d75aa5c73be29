# With clang and WARPSTOP_FUZZ each target is a libFuzzer program, which `make fuzz` runs. In any other build it only
# replays its seeds, among which are the inputs that once broke it.
warpstop_cubin(${TEST_DATA}/fuzz/cubin/debug.cubin kernel.cu -arch=sm_90 -G)
warpstop_cubin(${TEST_DATA}/fuzz/cubin/lines.cubin kernel.cu -arch=sm_86 -O3 -lineinfo)
configure_file(../snapshot/version1.wsnap ${TEST_DATA}/fuzz/snapshot/version1.wsnap COPYONLY)
set(fat ${TEST_DATA}/fuzz/fat_binary)
file(MAKE_DIRECTORY ${fat})
add_custom_command(OUTPUT ${fat}/zstd.fatbin ${fat}/lz4.o DEPENDS kernel.cu WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
                   COMMAND ${NVCC} -arch=sm_90 -fatbin -Xfatbin=-compress-all kernel.cu -o ${fat}/zstd.fatbin
                   COMMAND ${NVCC} -arch=sm_86 -c --compress-mode=speed kernel.cu -o ${fat}/lz4.o VERBATIM)
add_custom_target(fuzz_cubins DEPENDS ${TEST_DATA}/fuzz/cubin/debug.cubin ${TEST_DATA}/fuzz/cubin/lines.cubin
                                      ${fat}/zstd.fatbin ${fat}/lz4.o)
add_custom_target(fuzzers ALL)
add_dependencies(fuzzers fuzz_cubins)

if(WARPSTOP_FUZZ)
  add_library(fuzz_main INTERFACE)
  target_link_options(fuzz_main INTERFACE -fsanitize=fuzzer)
else()
  add_library(fuzz_main STATIC replay.cpp)
  target_link_libraries(fuzz_main PRIVATE warpstop_support)
endif()

# fuzzer(NAME USES target...): its seeds are in seeds/NAME, and in what is built for it above.
function(fuzzer name)
  file(GLOB seeds CONFIGURE_DEPENDS seeds/${name} ${TEST_DATA}/fuzz/${name})
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_main ${arg_USES})
  add_dependencies(fuzzers fuzz_${name})
  if(WARPSTOP_FUZZ)
    set(found ${CMAKE_CURRENT_BINARY_DIR}/${name})
    file(MAKE_DIRECTORY ${found})
    set(seeds -max_total_time=${WARPSTOP_FUZZ} -timeout=30 -max_len=65536 -artifact_prefix=${found}- ${found} ${seeds})
  endif()
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${seeds})
endfunction()

fuzzer(cubin USES warpstop_cubin)
fuzzer(debug_information USES warpstop_expression)
fuzzer(expression USES warpstop_expression)
fuzzer(fat_binary USES warpstop_fatbin)
fuzzer(npy USES warpstop_support)
fuzzer(protocol USES warpstop_protocol)
fuzzer(ptx USES warpstop_symbols)
fuzzer(script USES warpstop_commands)
fuzzer(snapshot USES warpstop_snapshot)
fuzzer(source USES warpstop_symbols)
fuzzer(suppressions USES warpstop_commands warpstop_debugger)
target_sources(fuzz_suppressions PRIVATE ../../tools/cli/findings/kinds.cpp ../../tools/cli/findings/library_bugs.cpp
                                         ../../tools/cli/findings/suppressions_file.cpp)
fuzzer(triton USES warpstop_symbols)
