find_package(nlohmann_json REQUIRED)
warpstop_layer(commands USES warpstop_control warpstop_race warpstop_replay nlohmann_json::nlohmann_json)
target_compile_options(warpstop_commands PUBLIC "SHELL:-include runtime/commands/json_assert.h")
warpstop_cold(warpstop_commands)
