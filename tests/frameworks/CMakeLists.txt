# These need the frameworks in the Python that runs them. Nothing is built here: CUB takes long to compile.
add_test(NAME frameworks_gpu COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
add_test(NAME frameworks_verify_gpu COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/verify.py --build ${PROJECT_BINARY_DIR})
set_tests_properties(frameworks_gpu frameworks_verify_gpu PROPERTIES LABELS gpu RUN_SERIAL ON)
