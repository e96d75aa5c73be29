warpstop_pytest(install)
# The programs that it links to the library need the sanitizer first, like every other.
list(JOIN PROGRAM_SANITIZER " " flags)
string(REPLACE "-Xlinker=" "-Wl," flags "${flags}")
set_property(TEST install APPEND PROPERTY ENVIRONMENT "LDFLAGS=${flags}")
