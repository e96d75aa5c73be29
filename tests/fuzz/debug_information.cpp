// The input is a list of changes to the debug sections of a cubin: one byte picks the cubin, and then each change is a
// position of two bytes and a value. Mutating the whole file would mostly spoil its container.

#include "runtime/expression/classes.h"
#include "runtime/expression/format.h"
#include "runtime/expression/operand.h"
#include "runtime/symbols/call_frames.h"
#include "runtime/symbols/symbols.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/test_data.h"

namespace {

using namespace warpstop;

struct Intact {
  explicit Intact(const char* name) : cubin(test::load_cubin(name)) {
    for (const cubin::Section& section : cubin->sections()) {
      const bool is_read = section.name.find(".debug_") != std::string::npos ||
                           section.name == ".nv_debug_info_reg_sass" || section.name == ".nv_debug_line_sass";
      for (size_t at = 0; is_read && at < section.data.size(); ++at) positions.push_back(section.header.sh_offset + at);
    }
  }

  std::shared_ptr<const cubin::Cubin> cubin;
  std::vector<size_t> positions;
};

/// As `ptype` and `print` would, with each member in turn.
void show(const symbols::TypeRef& type) {
  using namespace expression;
  if (!type) return;
  describe_type(type);
  if (type->size > 1024) return;
  const Value value{type, Bytes(type->size, std::byte{0x81})};
  format_value(value, {.pointer_type = true});
  for (const std::string& name : member_names(*type)) {
    fuzz::attempt([&] {
      if (const auto member = find_member(Operand::of(value), name)) promoted(*member);
    });
  }
}

void ask_about_site(const symbols::Symbols& symbols, symbols::Scope scope) {
  fuzz::attempt([&] { symbols.frames_at(scope.address); });
  fuzz::attempt([&] { symbols.line_starts(std::vector{scope.address.section}); });
  fuzz::attempt([&] { symbols.call_frames().rules_at(scope.address); });
  fuzz::attempt([&] { symbols.find_variable(scope, "gain"); });
  fuzz::attempt([&] { symbols.variable_names(scope); });
  fuzz::attempt([&] {
    for (const symbols::Variable& variable : symbols.variables_in(scope)) show(variable.type);
  });
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Intact kIntact[] = {Intact("fuzz/cubin/debug.cubin"), Intact("fuzz/cubin/lines.cubin")};
  if (size == 0) return 0;
  ByteReader changes(fuzz::bytes_at(data, size), "input");
  const Intact& intact = kIntact[changes.read<uint8_t>() % 4 == 0 ? 1 : 0];
  Bytes image(intact.cubin->image().begin(), intact.cubin->image().end());
  while (changes.remaining() >= 3) {
    const size_t position = intact.positions[changes.read<uint16_t>() % intact.positions.size()];
    image[position] = changes.read<std::byte>();
  }
  fuzz::attempt([&] {
    const symbols::Symbols symbols(cubin::Cubin::parse(std::move(image)));
    fuzz::attempt([&] {
      for (const symbols::Site& site : symbols.find_line("kernel.cu", 27)) ask_about_site(symbols, site.scope);
    });
    fuzz::attempt([&] { symbols.lines_near("kernel.cu", 23); });
    fuzz::attempt([&] { symbols.next_line_with_code("kernel.cu", 26); });
    fuzz::attempt([&] { symbols.function_names(); });
    fuzz::attempt([&] { show(symbols.find_type("Cell")); });
    fuzz::attempt([&] { symbols.find_enumerator("kLiquid"); });
    for (const char* function : {"walk", "depth", "twice"}) {
      for (const symbols::Site& site : symbols.find_function(function)) ask_about_site(symbols, site.scope);
    }
  });
  return 0;
}
