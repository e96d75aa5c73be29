# One library stands in for the driver, its management library and CUPTI.
add_library(doctor_driver SHARED driver.c)
target_link_libraries(doctor_driver PRIVATE cuda_headers)
set_target_properties(doctor_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${TEST_DATA}/doctor C_VISIBILITY_PRESET default)

add_library(doctor_driver_incomplete SHARED driver.c)
target_link_libraries(doctor_driver_incomplete PRIVATE cuda_headers)
target_compile_definitions(doctor_driver_incomplete PRIVATE INCOMPLETE)
set_target_properties(doctor_driver_incomplete PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME libcuda.so.1
                      LIBRARY_OUTPUT_DIRECTORY ${TEST_DATA}/doctor/incomplete C_VISIBILITY_PRESET default)

warpstop_pytest(doctor)
