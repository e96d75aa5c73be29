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
  if(NOT source MATCHES "\\.ptx$") # nvcc writes no dependencies for PTX
    list(APPEND steps DEPFILE ${output}.d)
  endif()
  add_custom_command(OUTPUT ${output} ${steps} DEPENDS ${source} VERBATIM)
endfunction()

# warpstop_cuda_program(OUTPUT SOURCE nvcc-flag...): builds a whole CUDA program from one file, as its author would.
# Unless it names another, it gets the shared runtime, and so runs on the simulated CUDA too. It is linked against that,
# since a toolkit need not have the names that a linker looks for, and finds the toolkit's at run time.
function(warpstop_cuda_program output source)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  set(runtime -L${SIMULATED_CUDA} -Xlinker=--enable-new-dtags,-rpath=${CUDA_ROOT}/lib64:${CUDA_ROOT}/lib)
  if(NOT ARGN MATCHES "-cudart")
    list(APPEND runtime -cudart=shared)
  endif()
  add_custom_command(OUTPUT ${output} DEPENDS ${source} simulated_cuda DEPFILE ${output}.d VERBATIM COMMAND_EXPAND_LISTS
                     COMMAND ${NVCC} -std=c++17 -MD -MF ${output}.d -MT ${output} ${source} -o ${output}
                             ${PROGRAM_SANITIZER} ${runtime} ${ARGN})
endfunction()
