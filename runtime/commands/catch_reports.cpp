#include "runtime/commands/catch_reports.h"

#include <array>
#include <nlohmann/json.hpp>

#include "runtime/commands/text.h"
#include "runtime/expression/syntax.h"
#include "support/text.h"

namespace warpstop::commands {
namespace {

constexpr std::array kCatchNames{"memory", "nan", "assert", "hang", "watch", "rwatch", "awatch"};

std::string hexadecimal(uint64_t address) { return fmt::format("{:#x}", address); }

std::string watched_values_text(const Json& caught) {
  const std::string label = caught.contains("element") ? fmt::format(" of element {}", caught["element"].dump()) : "";
  if (!caught.contains("new")) return fmt::format("Value{} = {}\n", label, caught.value("old", ""));
  return fmt::format("Old value{0} = {1}\nNew value{0} = {2}\n", label, caught.value("old", ""),
                     caught.value("new", ""));
}

}  // namespace

const char* catch_name(control::Catchpoint::Kind kind) { return kCatchNames.at(static_cast<size_t>(kind)); }

std::optional<control::Catchpoint::Kind> catch_named(std::string_view name) {
  for (size_t kind = 0; kind < kCatchNames.size(); ++kind) {
    if (name == kCatchNames[kind]) return static_cast<control::Catchpoint::Kind>(kind);
  }
  return std::nullopt;
}

const char* type_of(control::Catchpoint::Kind kind) {
  return control::Catchpoint{kind}.is_watch() ? "watchpoint" : "catchpoint";
}

Json catchpoint_data(const control::Catchpoint& catchpoint) {
  Json data{{"type", type_of(catchpoint.kind)},
            {"kind", catch_name(catchpoint.kind)},
            {"pending", catchpoint.is_watch() && !catchpoint.watched}};
  if (!catchpoint.kernels.empty()) data["kernels"] = catchpoint.kernels;
  if (catchpoint.kind == control::Catchpoint::Kind::kHang) data["seconds"] = catchpoint.limit.count();
  if (catchpoint.expression) data["expression"] = catchpoint.expression->text();
  if (const auto& watched = catchpoint.watched) {
    data.update({{"space", watched->shared ? "shared" : "global"},
                 {"address", hexadecimal(watched->range.start)},
                 {"size", watched->range.size}});
  }
  return data;
}

std::string watched_address_text(const Json& catchpoint) {
  if (!catchpoint.contains("address")) return "";
  return (catchpoint["space"] == "shared" ? "@shared " : "") + styled(Style::kAddress, catchpoint.value("address", ""));
}

Json finding_data(const control::Finding& finding) {
  Json data{{"kind", catch_name(finding.kind)}, {"message", finding.message}};
  if (!finding.advice.empty()) data["advice"] = finding.advice;
  if (const auto& access = finding.access) {
    data.update({{"access", access->kind},
                 {"space", access->space},
                 {"address", hexadecimal(access->address)},
                 {"size", access->size}});
  }
  if (finding.nearest)
    data["nearest"] = {{"address", hexadecimal(finding.nearest->start)}, {"size", finding.nearest->size}};
  if (!finding.operands.empty()) data.update({{"operands", finding.operands}, {"result", finding.new_value}});
  if (finding.old_value.empty()) return data;
  data.update({{"expression", finding.expression}, {"old", finding.old_value}});
  if (finding.element) data["element"] = *finding.element;
  if (!finding.new_value.empty()) data["new"] = finding.new_value;
  return data;
}

std::string catch_title(const Json& hit) {
  const Json& caught = hit["caught"];
  const std::string number = hit["number"] == 0 ? "" : " " + hit["number"].dump();
  if (caught["kind"] == "watch") return "Watchpoint" + number;
  if (caught["kind"] == "rwatch") return "Read watchpoint" + number;
  if (caught["kind"] == "awatch") return "Access watchpoint" + number;
  return fmt::format("Catchpoint{} ({})", number, caught.value("kind", ""));
}

std::string finding_text(const Json& hit) {
  const Json& caught = hit["caught"];
  if (caught.contains("old")) {
    return fmt::format("{}: {}\n{}", catch_title(hit), printable(caught.value("expression", "")),
                       watched_values_text(caught));
  }
  return styled(Style::kAlert, caught.value("message", "")) + '\n' +
         (caught.contains("advice") ? caught.value("advice", "") + '\n' : "");
}

}  // namespace warpstop::commands
