find_package(nlohmann_json REQUIRED)
warpstop_layer(commands USES warpstop_control warpstop_race warpstop_replay nlohmann_json::nlohmann_json)
target_compile_options(warpstop_commands PUBLIC "SHELL:-include runtime/commands/json_assert.h")
warpstop_cold(warpstop_commands)
# Most of a file's time goes into the JSON library, so a few large units compile in a fraction of the time.
set_target_properties(warpstop_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
