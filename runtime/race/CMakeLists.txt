warpstop_layer(race USES warpstop_compare)
