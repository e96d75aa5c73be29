# With clang and WARPSTOP_FUZZ each target is a libFuzzer program, which `make fuzz` runs. In any other build it only
# replays its seeds, among which are the inputs that once broke it.
warpstop_cubin(${TEST_DATA}/fuzz/cubin/debug.cubin kernel.cu -arch=sm_90 -G)
warpstop_cubin(${TEST_DATA}/fuzz/cubin/lines.cubin kernel.cu -arch=sm_86 -O3 -lineinfo)
configure_file(../snapshot/version1.wsnap ${TEST_DATA}/fuzz/snapshot/version1.wsnap COPYONLY)
add_custom_target(fuzz_cubins DEPENDS ${TEST_DATA}/fuzz/cubin/debug.cubin ${TEST_DATA}/fuzz/cubin/lines.cubin)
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
fuzzer(protocol USES warpstop_support)
fuzzer(snapshot USES warpstop_snapshot)

# The library's layer would bring all the others with it.
target_sources(fuzz_protocol PRIVATE ../../runtime/agent/protocol.cpp ../../runtime/agent/script.cpp)
target_compile_definitions(fuzz_protocol PRIVATE WARPSTOP_VERSION="${PROJECT_VERSION}")
warpstop_cold(fuzz_protocol)
