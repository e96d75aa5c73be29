# Header-only fmt stays hidden in the library, so it cannot clash with a copy in the debugged program.
warpstop_layer(support USES fmt::fmt-header-only Threads::Threads)
