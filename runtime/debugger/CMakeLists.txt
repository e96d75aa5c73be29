warpstop_layer(debugger USES warpstop_api warpstop_scheduler warpstop_race warpstop_replay)
# The files are small and share heavy headers: as a few large units they compile in a fraction of the time.
set_target_properties(warpstop_debugger PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
