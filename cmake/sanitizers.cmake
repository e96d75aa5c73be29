# Builds for finding bugs in warpstop itself: the presets `sanitized` and `fuzz`.

option(WARPSTOP_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
set(WARPSTOP_FUZZ "" CACHE STRING "Build libFuzzer's programs, with clang, and run each for this many seconds")

if(WARPSTOP_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -O1)
  if(WARPSTOP_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link -g1)
  else()
    # These test every use of a pointer, which adds half to the time of the build. AddressSanitizer finds most of it.
    add_compile_options(-fno-sanitize=alignment,null,object-size,pointer-overflow,vptr -Wno-maybe-uninitialized)
  endif()
  add_link_options(${sanitizers})
  set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_LIST_DIR}/sanitizer_options.cmake)
endif()

# warpstop_cold(TARGET): its time goes into compiling the JSON library, and not into running.
function(warpstop_cold target)
  target_compile_options(${target} PRIVATE $<$<BOOL:${WARPSTOP_SANITIZE}>:-O0>)
endfunction()
