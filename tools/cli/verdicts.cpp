#include "tools/cli/verdicts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "runtime/commands/text.h"
#include "support/text.h"

namespace warpstop::cli {
namespace {

constexpr std::array<std::string_view, 4> kMildestFirst{"same", "unsteady", "refused", "different"};

bool is_graver(std::string_view verdict, std::string_view than) {
  return std::ranges::find(kMildestFirst, verdict) > std::ranges::find(kMildestFirst, than);
}

}  // namespace

void Verdicts::add(const commands::Json& report) {
  const std::string verdict = report.at("verdict"), symbol = report.at("kernel").at("symbol");
  ++launches_[verdict];
  const auto known = std::ranges::find(kernels_, symbol, &Kernel::symbol);
  Kernel& kernel =
      known != kernels_.end() ? *known : kernels_.emplace_back(Kernel{report["kernel"].at("name"), symbol, verdict});
  if (is_graver(verdict, kernel.verdict)) kernel.verdict = verdict;
  kernel.reached = std::max(kernel.reached, report.value("reached", 0U));
  ++kernel.launches;
}

unsigned Verdicts::count(const std::string& verdict) const {
  return launches_.contains(verdict) ? launches_.at(verdict) : 0;
}

std::string Verdicts::kernels_text() const {
  // The lines of the launches have said it all.
  if (std::ranges::all_of(kernels_, [](const Kernel& kernel) { return kernel.launches == 1; })) return "";
  std::vector<std::vector<std::string>> rows{{"Verdict", "Launches", "Reached", "Kernel"}};
  for (const Kernel& each : kernels_) {
    rows.push_back({each.verdict, std::to_string(each.launches), std::to_string(each.reached), printable(each.name)});
  }
  return commands::columns(rows);
}

void Verdicts::print_summary(const Printer& printer) const {
  const unsigned same = count("same"), different = count("different");
  const unsigned unsteady = count("unsteady"), refused = count("refused");
  commands::Json data{{"same", same}, {"different", different}, {"unsteady", unsteady}, {"refused", refused}};
  data["kernels"] = commands::Json::array();
  for (const Kernel& each : kernels_) {
    data["kernels"].push_back({{"name", each.name},
                               {"symbol", each.symbol},
                               {"verdict", each.verdict},
                               {"launches", each.launches},
                               {"reached", each.reached}});
  }
  printer.event("summary", data,
                fmt::format("{}Launches: {} same, {} different, {} unsteady, {} refused.{}\n", kernels_text(), same,
                            different, unsteady, refused, same + different == 0 ? " Nothing was verified." : ""));
}

}  // namespace warpstop::cli
