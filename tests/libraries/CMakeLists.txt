# A plain build must work without the libraries, so it is a test that extracts their cubins.
warpstop_test(libraries USES warpstop_rewrite warpstop_symbols)
add_test(NAME library_cubins
         COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/extract.py ${TEST_DATA}/libraries ${CUDA_ROOT}
                 ${PROJECT_SOURCE_DIR}/.tools/conda ${PROJECT_SOURCE_DIR}/.tools/wheels/nvidia/cu13)
set_tests_properties(library_cubins PROPERTIES FIXTURES_SETUP library_cubins)
set_tests_properties(libraries PROPERTIES FIXTURES_REQUIRED library_cubins)
