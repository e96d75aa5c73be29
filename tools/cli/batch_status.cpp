#include "tools/cli/batch_status.h"

#include <nlohmann/json.hpp>

namespace warpstop::cli {

void BatchStatus::note(const commands::Event& event) {
  const commands::Json& data = *event.data;
  const std::string reason = event.kind == "stopped" ? data.value("reason", "") : "";
  saw_bug_ |= reason == "catchpoint" || reason == "error";
  saw_bug_ |= event.kind == "launch-ended" && data.value("outcome", "") == "faulted";
  saw_bug_ |= event.kind == "breakpoint" && data.value("change", "") == "stuck";
  saw_bug_ |= event.kind == "notice" && data.value("faulted", false);
  if (event.kind == "notice" && data.value("undebugged", false)) note_undebugged(data.value("message", ""));
}

void BatchStatus::note(const commands::Result& result) {
  const bool sets_one = result.command.starts_with("catch ") || result.command.ends_with("watch");
  has_catchpoints_ |= sets_one && result.data && result.data->contains("number");
}

void BatchStatus::note_undebugged(const std::string& reason) {
  if (undebugged_.empty()) undebugged_ = reason;
}

}  // namespace warpstop::cli
