#include <random>

#include "runtime/symbols/call_frames.h"
#include "tests/unit/symbols/fixture.h"

namespace warpstop::symbols::fixture {
namespace {

void ask_everything(const Symbols& symbols) {
  for (const char* function : {"values", "fibonacci", "inner"}) {
    for (const Site& site : symbols.find_function(function)) {
      const CodeAddress address = site.scope.address;
      symbols.frames_at(address);
      symbols.line_starts(std::vector{address.section});
      symbols.call_frames().rules_at(address);
      symbols.find_variable(site.scope, "gravity");
      for (const Variable& variable : symbols.variables_in(site.scope)) type_name(*variable.type);
    }
  }
  symbols.find_line("scale.cuh", 5);
  symbols.find_type("Particle");
  symbols.find_enumerator("kOn");
}

}  // namespace

TEST_CASE("corrupt debug information gives an answer or an Error, and nothing worse") {
  std::mt19937 random(7);
  for (const char* name : {"debug", "lines.linked"}) {
    const cubin::Cubin& intact = *build(name).cubin;
    std::vector<Elf64_Shdr> targets;
    for (const cubin::Section& section : intact.sections()) {
      const bool read = section.name.find(".debug_") != std::string::npos || section.name == ".symtab" ||
                        section.name == ".nv_debug_info_reg_sass" || section.name == ".text._Z9fibonaccii";
      if (read && !section.data.empty()) targets.push_back(section.header);
    }
    int refused = 0, answered = 0;
    for (int round = 0; round < 400; ++round) {
      Bytes image(intact.image().begin(), intact.image().end());
      const Elf64_Shdr& target = targets[random() % targets.size()];
      for (unsigned count = 1 + random() % 8; count > 0; --count) {
        image[target.sh_offset + random() % target.sh_size] = std::byte(random() % 3 == 0 ? 0xff : random());
      }
      try {
        ask_everything(Symbols(cubin::Cubin::parse(std::move(image))));
        ++answered;
      } catch (const Error&) {
        ++refused;
      }
    }
    CHECK(refused > 20);
    CHECK(answered > 20);
  }
}

}  // namespace warpstop::symbols::fixture
