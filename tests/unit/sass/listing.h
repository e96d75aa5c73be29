#pragma once

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <sstream>
#include <string>
#include <vector>

#include "instrumentation/sass/assembler.h"
#include "runtime/symbols/disassembler.h"
#include "support/words.h"

namespace warpstop::sass {

/// What nvdisasm makes of some code, one line an instruction.
inline std::vector<std::string> listing_of(const std::vector<Instruction>& code, unsigned sm = 90) {
  const std::string target = fmt::format("SM{}{}", sm, sm >= 90 ? "a" : "");
  std::istringstream text(symbols::run_nvdisasm(std::as_bytes(std::span(code)), {"--no-dataflow", "-b", target}));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) {
    const size_t start = line.find("*/"), end = line.find(';');
    if (start < end && end != line.npos) lines.emplace_back(trim(line.substr(start + 2, end - start - 2)));
  }
  return lines;
}

/// Code for one architecture, and the lines that nvdisasm should make of it.
struct Listing {
  explicit Listing(const Architecture& architecture) : sm(architecture.sm), a(architecture, {}) {}

  template <typename... Lines>
  void gives(Lines... lines) {
    (expected.emplace_back(lines), ...);
  }
  void gives_nops(unsigned count) { expected.insert(expected.end(), count, "NOP"); }
  /// An IADD3, as in sum("R8", "R20, R30"). From sm_100 on nvdisasm prints both carries, even when there are none.
  std::string sum(std::string_view to, std::string_view sources, std::string_view carry = "") const {
    if (sm >= 100) return fmt::format("IADD3 {}, {}, PT, {}, RZ", to, carry.empty() ? "PT" : carry, sources);
    return fmt::format("IADD3 {}, {}{}{}, RZ", to, carry, carry.empty() ? "" : ", ", sources);
  }
  void check() {
    INFO("sm_", sm);
    REQUIRE(a.here() == expected.size() * kInstructionSize);
    const std::vector<std::string> lines = listing_of(a.finish(), sm);
    REQUIRE(lines.size() > expected.size());
    for (size_t i = 0; i < expected.size(); ++i) CHECK(lines[i] == expected[i]);
  }

  unsigned sm;
  Assembler a;
  std::vector<std::string> expected;
};

/// `Forms` is a Listing whose emit() fills it.
template <typename Forms>
void check_on_each_architecture() {
  for (const Architecture& architecture : architectures()) {
    Forms forms(architecture);
    forms.emit();
    forms.check();
  }
}

}  // namespace warpstop::sass
