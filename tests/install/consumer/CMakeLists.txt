# A project of its own, which knows warpstop only as it is installed.
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(warpstop 0.1 REQUIRED)
add_executable(consumer ../../agent/linked.c)
target_link_libraries(consumer PRIVATE warpstop::warpstop)
