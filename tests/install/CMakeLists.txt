# Nobody installs a sanitized build. CI runs these on a plain one, through from_clone.sh.
if(NOT WARPSTOP_SANITIZE)
  add_test(NAME install COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/run.py --build ${PROJECT_BINARY_DIR})
endif()
