warpstop_layer(rewrite USES warpstop_cubin warpstop_sass)
