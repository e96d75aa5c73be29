#include "runtime/commands/breakpoint_data.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "runtime/commands/catch_reports.h"
#include "runtime/commands/places.h"
#include "runtime/control/breakpoint_traps.h"
#include "support/words.h"

namespace warpstop::commands {
namespace {

/// A line in a header can have thousands of copies.
constexpr size_t kMostSitesShown = 20;

}  // namespace

bool assigns(const expression::Syntax& syntax) {
  return syntax.kind == expression::Syntax::Kind::kAssign || std::ranges::any_of(syntax.operands, assigns);
}

std::pair<std::string_view, std::optional<std::string_view>> split_condition(std::string_view text) {
  const size_t quote = text.starts_with('"') || text.starts_with('\'') ? text.find(text[0], 1) : 0;
  for (size_t at = text.find("if", quote); at != std::string_view::npos; at = text.find("if", at + 1)) {
    const std::string_view after = text.substr(at + 2);
    const bool starts_word = at == 0 || std::isblank(static_cast<unsigned char>(text[at - 1])) != 0;
    if (starts_word && (after.empty() || std::string_view(" \t(").find(after[0]) != std::string_view::npos)) {
      return {trim(text.substr(0, at)), trim(after)};
    }
  }
  return {text, std::nullopt};
}

std::shared_ptr<const expression::Expression> read_condition(Session& session, std::string_view text,
                                                             const control::Breakpoint& breakpoint) {
  if (text.empty()) throw Error("A condition must follow \"if\".");
  auto condition = std::make_shared<const expression::Expression>(expression::Expression::parse(text));
  if (!breakpoint.catchpoint) {
    if (session.is_stopped())
      control::check_condition(*condition, breakpoint.location, session.target(), session.debugger().history());
  } else if (breakpoint.catchpoint->kind == control::Catchpoint::Kind::kHang) {
    throw Error("A hang belongs to no thread, so it can have no condition.");
  } else if (assigns(condition->root())) {
    throw Error("An assignment is not allowed here. To compare, use ==.");
  }
  return condition;
}

Json breakpoint_data(Session& session, const control::Breakpoint& breakpoint) {
  Json data{{"number", breakpoint.number},     {"location", breakpoint.location.text()},
            {"enabled", breakpoint.enabled},   {"temporary", breakpoint.temporary},
            {"hits", breakpoint.hits},         {"ignore", breakpoint.ignore},
            {"commands", breakpoint.commands}, {"sites", Json::array()}};
  if (breakpoint.condition) data["condition"] = breakpoint.condition->text();
  size_t sites = 0;
  for (const auto& [id, module] : session.debugger().modules()) {
    const auto found = breakpoint.sites.find(id);
    if (found == breakpoint.sites.end()) continue;
    for (const symbols::Site& site : found->second) {
      if (++sites <= kMostSitesShown) data["sites"].push_back(place_data(module->symbols(), site.scope));
    }
  }
  data.update({{"site_count", sites}, {"pending", sites == 0}});
  data["type"] = "breakpoint";
  if (breakpoint.catchpoint) data.update(catchpoint_data(*breakpoint.catchpoint));
  if (!breakpoint.ever_bound) data.update({{"reason", breakpoint.miss.reason}, {"near", breakpoint.miss.near}});
  return data;
}

}  // namespace warpstop::commands
