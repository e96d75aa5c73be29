# Linked statically, so that the library needs no Boost where it runs and cannot clash with the program's.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED COMPONENTS context)
warpstop_layer(scheduler USES warpstop_support Boost::context)
