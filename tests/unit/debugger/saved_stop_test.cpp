#include "runtime/debugger/history/saved_stop.h"

#include <doctest/doctest.h>

namespace warpstop::debugger {

TEST_CASE("a snapshot keeps the address and the size of a finding that is no access") {
  Finding finding;
  finding.kind = api::CatchKind::kNan;
  finding.address = api::Hex{0x7000};
  finding.size = 2;
  StopReport report{api::StopReason::kBreakpoint};
  report.hits.push_back({.finding = finding});
  snapshot::Manifest manifest;
  save_report(report, manifest);
  const Finding opened = saved_report(manifest).hits.at(0).finding.value_or(Finding());
  CHECK(opened.address.value_or(api::Hex()).value == 0x7000);
  CHECK(opened.size == 2);
}

}  // namespace warpstop::debugger
