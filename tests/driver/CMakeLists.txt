set(folder ${TEST_DATA}/driver)
foreach(name launches memory)
  warpstop_cuda_program(${folder}/${name} ${name}.cu -gencode arch=compute_90,code=sm_90 -lineinfo
                        -Wno-deprecated-declarations -lcuda)
endforeach()
add_custom_command(OUTPUT ${folder}/declared.cubin DEPENDS declared.ptx VERBATIM COMMAND ${NVCC} -cubin -arch=sm_90
                   ${CMAKE_CURRENT_SOURCE_DIR}/declared.ptx -o ${folder}/declared.cubin)
add_custom_target(driver_programs ALL DEPENDS ${folder}/launches ${folder}/memory ${folder}/declared.cubin)

# stand_in(CALL FILE): a library of that file name, in a folder of its own, in which the call fails.
function(stand_in call file)
  add_library(failing_${call} SHARED failing.c)
  target_compile_definitions(failing_${call} PRIVATE FAILING=${call})
  set_target_properties(failing_${call} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file} SKIP_BUILD_RPATH ON
                        C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder}/failing/${call})
  add_dependencies(driver_programs failing_${call})
endfunction()
# All other calls come from the simulated driver, which a stand-in needs under its other name. This one lends the name.
stand_in(nothing libcupti.so.13)
foreach(call cuFuncGetName cuFuncGetParamInfo cuGraphNodeGetType)
  stand_in(${call} libcuda.so.1)
  target_link_libraries(failing_${call} PRIVATE -Wl,--no-as-needed failing_nothing)
endforeach()
add_library(short_of_memory MODULE short_of_memory.c)
set_target_properties(short_of_memory PROPERTIES C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder})
add_dependencies(driver_programs libwarpstop short_of_memory doctor_driver_incomplete)

warpstop_program_suite(driver driver_programs)
warpstop_pytest(driver_gpu)
set_tests_properties(driver_gpu PROPERTIES RUN_SERIAL ON) # one case takes all of the GPU's memory
