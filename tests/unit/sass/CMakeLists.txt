warpstop_test(sass USES warpstop_sass warpstop_symbols)
