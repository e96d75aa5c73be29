warpstop_layer(commands USES warpstop_api)
warpstop_cold(warpstop_commands)
# The files are small and share heavy headers: as a few large units they compile in a fraction of the time.
set_target_properties(warpstop_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
