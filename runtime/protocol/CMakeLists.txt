find_package(nlohmann_json REQUIRED)
warpstop_layer(protocol USES warpstop_commands nlohmann_json::nlohmann_json)
target_compile_definitions(warpstop_protocol PUBLIC WARPSTOP_VERSION="${PROJECT_VERSION}")
warpstop_cold(warpstop_protocol)
