configure_file(${PROJECT_SOURCE_DIR}/docs/protocol-schema.json ${TEST_DATA}/protocol/schema.json COPYONLY)
warpstop_test(protocol USES warpstop_protocol warpstop_cubin)
