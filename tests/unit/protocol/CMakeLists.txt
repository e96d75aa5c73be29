configure_file(${PROJECT_SOURCE_DIR}/docs/protocol-schema.json ${TEST_DATA}/protocol/schema.json COPYONLY)
warpstop_test(protocol USES warpstop_protocol warpstop_cubin)
target_compile_options(test_protocol PRIVATE -O0) # its time goes into compiling templates
