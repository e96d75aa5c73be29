warpstop_layer(sass USES warpstop_support)
