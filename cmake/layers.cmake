# warpstop_layer(NAME USES target...): this folder's sources as the static library warpstop_NAME.
function(warpstop_layer name)
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(warpstop_${name} STATIC ${sources})
  target_include_directories(warpstop_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(warpstop_${name} PUBLIC ${arg_USES})
endfunction()

# warpstop_cubin(OUTPUT SOURCE nvcc-flag...): compiles a kernel file to a finished cubin.
function(warpstop_cubin output source)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  set(nvcc ${NVCC} -std=c++17 ${ARGN} -MD -MF ${output}.d -MT ${output})
  if("-rdc=true" IN_LIST ARGN)
    set(steps COMMAND ${nvcc} -cubin ${source} -o ${output}.unlinked.cubin
              COMMAND ${NVCC} ${ARGN} -dlink -cubin ${output}.unlinked.cubin -o ${output})
  else()
    set(steps COMMAND ${nvcc} -cubin ${source} -o ${output})
  endif()
  add_custom_command(OUTPUT ${output} ${steps} DEPENDS ${source} DEPFILE ${output}.d VERBATIM)
endfunction()

# warpstop_cuda_program(OUTPUT SOURCE nvcc-flag...): builds a whole CUDA program from one file, as its author would.
function(warpstop_cuda_program output source)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${output}.d VERBATIM COMMAND_EXPAND_LISTS
                     COMMAND ${NVCC} -std=c++17 -MD -MF ${output}.d -MT ${output} ${source} -o ${output} ${ARGN})
endfunction()
