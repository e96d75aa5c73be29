#include <nlohmann/json.hpp>

#include "runtime/commands/session.h"
#include "runtime/commands/table.h"
#include "runtime/commands/text.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

Json module_data(control::Module& module) {
  try {
    const cubin::Cubin& cubin = *module.cubin();
    constexpr std::array kLevels{"none", "lines", "full"};
    return {{"bytes", cubin.image().size()},
            {"sm", cubin.sm()},
            {"kernels", cubin.kernel_symbols().size()},
            {"debug_information", kLevels.at(static_cast<size_t>(module.symbols().level()))}};
  } catch (const Error& error) {
    return {{"error", printable(error.what())}};
  }
}

Json list_modules(Session& session, std::string_view arguments) {
  require_no_arguments("info modules", arguments);
  control::Target* target = session.debugger().target();
  Json modules = Json::array();
  for (const auto& [id, module] : session.debugger().modules()) {
    modules.push_back(module_data(*module));
    modules.back()["current"] = target != nullptr && &target->module() == module.get();
  }
  return {{"modules", std::move(modules)}};
}

std::string render_modules(const Json& data) {
  if (data["modules"].empty()) return "No module is loaded.\n";
  Rows rows{{"", "Bytes", "Code", "Kernels", "Debug information"}};
  for (const Json& module : data["modules"]) {
    const std::string mark = module["current"] == true ? "*" : "";
    if (module.contains("error")) {
      rows.push_back({mark, "", "", "", module.value("error", "")});
    } else {
      rows.push_back({mark, module["bytes"].dump(), "sm_" + module["sm"].dump(), module["kernels"].dump(),
                      module.value("debug_information", "")});
    }
  }
  return columns(rows);
}

}  // namespace

void add_module_commands(Table& table) {
  table.add(
      {.name = "info modules",
       .topic = Topic::kSource,
       .summary = "List the cubins that the program has loaded.",
       .help = "`*` marks the debugged kernel's. Debug information is `lines` with -lineinfo, and `full` with -G.",
       .run = list_modules,
       .render = render_modules});
}

}  // namespace warpstop::commands
