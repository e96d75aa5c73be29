find_package(nlohmann_json REQUIRED)
warpstop_layer(commands USES warpstop_control nlohmann_json::nlohmann_json)
warpstop_cold(warpstop_commands)
