cmake_minimum_required(VERSION 3.22)
project(warpstop VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/toolchain.cmake)
include(cmake/sanitizers.cmake)
include(cmake/layers.cmake)

# In order of dependency: a folder may use only those before it.
foreach(layer support instrumentation/cubin instrumentation/sass instrumentation/rewrite)
  add_subdirectory(${layer})
endforeach()
foreach(layer device state snapshot simulator simulated_cuda cuda/driver cuda/device cuda/addresses cuda/intercept preempt
              replay symbols expression api compare race scheduler debugger cuda/launches commands protocol agent)
  add_subdirectory(runtime/${layer})
endforeach()
add_subdirectory(tools/cli)
add_subdirectory(tools/self_test)
warpstop_enforce_layers(warpstop warpstop-self-test simulated_driver)
include(cmake/install.cmake)

add_subdirectory(examples)
enable_testing()
add_subdirectory(tests)
add_subdirectory(benchmarks)
