warpstop_layer(cubin USES warpstop_support)
