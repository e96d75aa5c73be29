configure_file(${PROJECT_SOURCE_DIR}/tests/snapshot/version1.wsnap ${TEST_DATA}/snapshot/version1.wsnap COPYONLY)
warpstop_test(snapshot USES warpstop_snapshot)
