#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "runtime/symbols/disassembler.h"
#include "runtime/symbols/symbols.h"
#include "support/error.h"
#include "tests/unit/test_data.h"

namespace warpstop::symbols::fixture {

using Names = std::vector<std::string>;

inline const Names kDebugBuilds{"debug", "debug.sm_75", "debug.sm_120", "debug.linked"};
inline const Names kOptimizedBuilds{"lines", "lines.sm_86", "lines.linked"};
inline const Names kBuildsWithLines{"debug", "debug.sm_75", "debug.sm_120", "debug.linked",
                                    "lines", "lines.sm_86", "lines.linked"};

/// One build of program.cu.
struct Build {
  explicit Build(const std::string& name) : cubin(test::load_cubin("symbols/" + name + ".cubin")), symbols(cubin) {}

  /// The number of the line that ends in `// @MARK`.
  static uint32_t line(const std::string& mark, const std::string& file = "program.cu") {
    std::ifstream source(test::data_path("symbols/" + file));
    uint32_t number = 1;
    for (std::string text; std::getline(source, text); ++number) {
      if (text.ends_with("// @" + mark)) return number;
    }
    throw Error("{} has no mark {}", file, mark);
  }

  std::vector<Site> sites(const std::string& mark, const std::string& file = "program.cu") const {
    return symbols.find_line(file, line(mark, file));
  }
  Scope scope(const std::string& mark) const { return sites(mark).at(0).scope; }
  Variable variable(const std::string& mark, const std::string& name) const {
    return symbols.find_variable(scope(mark), name).value();
  }

  /// "inner:50", "middle:53" and so on outwards.
  Names frames(CodeAddress address) const {
    Names all;
    for (const SourceFrame& frame : symbols.frames_at(address)) {
      all.push_back(fmt::format("{}:{}", frame.function, frame.line ? frame.line->number : 0));
    }
    return all;
  }
  static std::string frame(const std::string& function, const std::string& mark,
                           const std::string& file = "program.cu") {
    return fmt::format("{}:{}", function, line(mark, file));
  }

  const std::vector<DisassembledInstruction>& code(uint32_t section) { return disassembler.section(cubin, section); }
  std::string instruction(CodeAddress address) { return code(address.section).at(address.offset / 16).text; }
  /// The first instruction from an address on whose text holds a word.
  CodeAddress next_with(CodeAddress address, const std::string& word) {
    while (instruction(address).find(word) == std::string::npos) address = address + 16;
    return address;
  }

  std::shared_ptr<const cubin::Cubin> cubin;
  Symbols symbols;
  Disassembler disassembler;
};

/// Shared between tests, as nvdisasm is slow to start.
inline Build& build(const std::string& name) {
  static std::map<std::string, Build> builds;
  return builds.try_emplace(name, name).first->second;
}

}  // namespace warpstop::symbols::fixture
