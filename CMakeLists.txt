cmake_minimum_required(VERSION 3.22)
project(warpstop VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/toolchain.cmake)
include(cmake/layers.cmake)

# In order of dependency: a folder may use only those before it.
add_subdirectory(support)
add_subdirectory(instrumentation/cubin)
add_subdirectory(instrumentation/sass)
add_subdirectory(instrumentation/rewrite)
add_subdirectory(instrumentation/driver)
add_subdirectory(instrumentation/intercept)
add_subdirectory(runtime/device)
add_subdirectory(runtime/simulator)
add_subdirectory(runtime/state)
add_subdirectory(runtime/preempt)
add_subdirectory(runtime/symbols)
add_subdirectory(runtime/expression)
add_subdirectory(runtime/control)
add_subdirectory(runtime/commands)

enable_testing()
add_subdirectory(tests)
