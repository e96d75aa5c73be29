# The kernels are compiled to PTX once for each set of flags, and from that for each architecture.
set(folder ${CMAKE_CURRENT_BINARY_DIR})
foreach(flag O3 G)
  add_custom_command(OUTPUT ${folder}/${flag}.ptx DEPENDS kernels.cu job.cuh VERBATIM
                     COMMAND ${NVCC} -ptx -arch=sm_75 -${flag} ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${flag}.ptx)
endforeach()
foreach(sm 75 80 86 89 90 100 103 120 121)
  foreach(flag O3 G)
    add_custom_command(OUTPUT ${folder}/${flag}_${sm}.cubin DEPENDS ${folder}/${flag}.ptx VERBATIM
                       COMMAND ${NVCC} -cubin -arch=sm_${sm} -${flag} -Xptxas=--suppress-stack-size-warning
                               ${flag}.ptx -o ${flag}_${sm}.cubin)
    list(APPEND names ${flag}_${sm})
    list(APPEND cubins ${folder}/${flag}_${sm}.cubin)
  endforeach()
endforeach()
foreach(sm 80 86 89 90a 100a 103a 120a 121a)
  warpstop_cubin(${folder}/asynchrony_${sm}.cubin asynchrony.cu -gencode arch=compute_${sm},code=sm_${sm} -O3)
  list(APPEND names asynchrony_${sm})
  list(APPEND cubins ${folder}/asynchrony_${sm}.cubin)
endforeach()
list(JOIN names "," names)

add_executable(warpstop-self-test main.cpp ${cubins})
set_property(SOURCE main.cpp PROPERTY OBJECT_DEPENDS ${cubins})
set_target_properties(warpstop-self-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/warpstop)
target_compile_definitions(warpstop-self-test PRIVATE WARPSTOP_CUBIN_FOLDER="${folder}" WARPSTOP_CUBIN_NAMES="${names}")
target_link_libraries(warpstop-self-test PRIVATE warpstop_preempt warpstop_cuda_device warpstop_simulator)
