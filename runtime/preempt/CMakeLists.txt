warpstop_layer(preempt USES warpstop_rewrite warpstop_device warpstop_state Threads::Threads)
