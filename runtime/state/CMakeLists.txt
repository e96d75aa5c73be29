warpstop_layer(state USES warpstop_cubin)
