find_library(LIBZSTD zstd REQUIRED)
warpstop_layer(snapshot USES warpstop_state ${LIBZSTD} Threads::Threads)
