# These need the frameworks in the Python that runs them. Nothing is built here: CUB takes long to compile.
warpstop_pytest(frameworks_gpu --ignore=test_verify.py --timeout=300 ${FEW_WORKERS})
warpstop_pytest(frameworks_verify_gpu test_verify.py --sample=20 --timeout=300 -s)
set_tests_properties(frameworks_gpu frameworks_verify_gpu PROPERTIES RUN_SERIAL ON)
