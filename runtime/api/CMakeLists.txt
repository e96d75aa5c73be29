warpstop_layer(api USES warpstop_support)
