# Lists of names from the toolkit's headers, as files of macro calls.

# write_name_list(OUTPUT HEADER REGEX REPLACEMENT [EXTRA line...]): a line for each distinct match.
function(write_name_list output header regex replacement)
  cmake_parse_arguments(arg "" "" "EXTRA" ${ARGN})
  file(READ ${header} text)
  string(REGEX MATCHALL "${regex}" matches "${text}")
  list(TRANSFORM matches REPLACE "${regex}" "${replacement}")
  list(APPEND matches ${arg_EXTRA})
  list(REMOVE_DUPLICATES matches)
  list(JOIN matches "\n" lines)
  file(CONFIGURE OUTPUT ${output} CONTENT "${lines}\n")
endfunction()

set(word "[A-Za-z0-9_]+")
write_name_list(driver_functions.inc ${CUPTI_INCLUDE}/cupti_driver_cbid.h
                "CUPTI_DRIVER_TRACE_CBID_(cu${word}) *= *([0-9]+)" "FUNCTION(\\1, \\2)")
write_name_list(driver_versions.inc ${CUDA_INCLUDE}/cudaTypedefs.h "\\*PFN_(cu${word})_v([0-9]+)\\)" "VERSION(\\1, \\2)")
write_name_list(driver_errors.inc ${CUDA_INCLUDE}/cuda.h "\n +(CUDA_ERROR_${word}) *= *[0-9]+" "ERROR(\\1)")
write_name_list(runtime_functions.inc ${CUPTI_INCLUDE}/cupti_runtime_cbid.h
                "CUPTI_RUNTIME_TRACE_CBID_(cuda${word})_v[0-9]+ " "FUNCTION(\\1, 0)"
                EXTRA "FUNCTION(cudaSignalExternalSemaphoresAsync_v2, 0)" "FUNCTION(cudaWaitExternalSemaphoresAsync_v2, 0)"
                      "FUNCTION(cudaSignalExternalSemaphoresAsync_v2_ptsz, 0)"
                      "FUNCTION(cudaWaitExternalSemaphoresAsync_v2_ptsz, 0)")
write_name_list(runtime_errors.inc ${CUDA_INCLUDE}/driver_types.h "\n +(cudaError${word}) *= *[0-9]" "ERROR(\\1)")
