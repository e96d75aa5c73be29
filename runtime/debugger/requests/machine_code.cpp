#include <algorithm>
#include <bit>

#include "instrumentation/sass/instruction.h"
#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/source.h"
#include "runtime/debugger/requests/viewpoint.h"
#include "support/text.h"
#include "support/words.h"

namespace warpstop::debugger {
namespace {

using symbols::DisassembledInstruction;

/// Some or all of one real function.
struct CodeRange {
  Module* module = nullptr;
  cubin::CodeAddress start;
  uint64_t size = UINT32_MAX;
};

std::optional<uint32_t> named_register(const state::Stop& stop, const Viewpoint& view, std::string_view name) {
  using Kind = symbols::Piece::Kind;
  const bool uniform = name.starts_with('U');
  name.remove_prefix(uniform ? 1 : 0);
  const Kind kind = name[0] == 'R' ? (uniform ? Kind::kUniformRegister : Kind::kRegister)
                                   : (uniform ? Kind::kUniformPredicate : Kind::kPredicate);
  const symbols::Piece piece{kind, static_cast<uint32_t>(parse_number(name.substr(1), "A register's number"))};
  const std::optional<Bytes> value = view.frame().registers.read(stop, view.thread(), {&piece, 1});
  return value ? std::optional(ByteReader(*value, "register").read<uint32_t>()) : std::nullopt;
}

bool computes_in_float(std::string_view text) {
  constexpr std::array<std::string_view, 6> kOperations{"FADD", "FMUL", "FFMA", "FSETP", "FSEL", "FMNMX"};
  if (text.starts_with('@')) take_word(text);
  return std::ranges::count(kOperations, text.substr(0, text.find_first_of(". "))) > 0;
}

std::vector<api::Operand> operands_of(const DisassembledInstruction& instruction, const state::Stop& stop,
                                      const Viewpoint& view) {
  std::vector<api::Operand> operands;
  for (const std::string& name : instruction.registers()) {
    const std::optional<uint32_t> bits = named_register(stop, view, name);
    if (!bits) continue;
    const bool is_predicate = name.find('P') != name.npos;
    std::string shown = is_predicate ? std::to_string(*bits) : fmt::format("{:#x}", *bits);
    if (!is_predicate && computes_in_float(instruction.text))
      shown += fmt::format(" ({})", std::bit_cast<float>(*bits));
    operands.push_back({name, shown, *bits});
  }
  return operands;
}

/// Without the NOPs that pad a section, and without the callees that follow an optimized kernel in its own.
std::span<const DisassembledInstruction> instructions_in(Session& session, const CodeRange& range) {
  const std::shared_ptr<const cubin::Cubin>& cubin = range.module->cubin();
  const auto& all = session.inspection.disassembler.section(cubin, range.start.section);
  const size_t first = std::min<size_t>(range.start.offset / sass::kInstructionSize, all.size());
  size_t end = first;
  while (end < all.size() && (end - first) * sass::kInstructionSize < range.size &&
         cubin->function_at(all[end].address) == cubin->function_at(range.start)) {
    ++end;
  }
  if (end == all.size()) {
    while (end > first + 1 && all[end - 1].text == "NOP") --end;
  }
  return std::span(all).subspan(first, end - first);
}

api::FunctionCode disassemble(Session& session, const Viewpoint& view, CodeRange range, std::optional<uint64_t> size) {
  const symbols::Symbols& symbols = range.module->symbols();
  const cubin::Symbol* function = symbols.cubin().function_at(range.start);
  if (function == nullptr) throw Error("No function holds this instruction.");
  range = size ? CodeRange{range.module, range.start, *size} : CodeRange{range.module, function->address()};
  const bool has_frame = session.stops.is_stopped() && &session.target().module() == range.module;
  api::FunctionCode code{symbols.frames_at(range.start).back().function};
  std::vector<symbols::SourceFrame> previous;
  for (const DisassembledInstruction& instruction : instructions_in(session, range)) {
    api::Instruction shown{instruction.address.offset - function->address().offset, instruction.text};
    std::vector<symbols::SourceFrame> sources = symbols.frames_at(instruction.address);
    if (const auto& line = sources[0].line; line && sources != previous) {
      api::SourceLine& source = shown.source.emplace(source_line(session, *line));
      std::tie(source.file, source.path, source.function, source.inlined) =
          std::tuple(line->file.base_name(), line->file.path, sources[0].function, sources.size() > 1);
    }
    previous = std::move(sources);
    shown.current = has_frame && view.frame().pc == instruction.address;
    if (shown.current) shown.registers = operands_of(instruction, session.target().stop(), view);
    code.instructions.push_back(std::move(shown));
  }
  return code;
}

std::vector<CodeRange> ranges_at(Session& session, const Location& location) {
  constexpr size_t kMostFunctions = 16;
  std::vector<CodeRange> ranges;
  for (const FoundSite& site : find_sites(session, location)) {
    const symbols::Symbols& symbols = site.module->symbols();
    const cubin::Symbol* function = symbols.cubin().function_at(site.scope.address);
    const auto is_same = [&](const CodeRange& other) { return symbols.cubin().function_at(other.start) == function; };
    if (function == nullptr || std::ranges::any_of(ranges, is_same)) continue;
    const bool from_entry = location.kind == api::LocationKind::kFunction &&
                            site.scope.inline_level + 1 == symbols.frames_at(site.scope.address).size();
    ranges.push_back({site.module, from_entry ? function->address() : site.scope.address});
  }
  if (ranges.size() <= kMostFunctions) return ranges;
  throw Error("{} is in {} functions, and the limit is {}: name one more exactly.", location.text(), ranges.size(),
              kMostFunctions);
}

api::Module describe_module(Module& module) {
  static_assert(api::DebugLevel::kFull == api::DebugLevel(symbols::DebugLevel::kFull));
  try {
    const cubin::Cubin& cubin = *module.cubin();
    return {cubin.image().size(), cubin.sm(), cubin.kernel_symbols().size(), api::DebugLevel(module.symbols().level())};
  } catch (const Error& error) {
    return {.error = printable(error.what())};
  }
}

}  // namespace

api::Disassembly serve(Session& session, const api::Disassemble& request) {
  const Viewpoint view(session, request.scope);
  api::Disassembly all;
  for (const CodeRange& range : request.location.kind == api::LocationKind::kHere
                                    ? std::vector<CodeRange>{{&session.target().module(), view.frame().pc}}
                                    : ranges_at(session, in_full(session, request.location))) {
    all.functions.push_back(disassemble(session, view, range, request.size));
  }
  return all;
}

api::Modules serve(Session& session, const api::ListModules&) {
  Target* target = session.stops.current();
  api::Modules list;
  for (const auto& [id, module] : session.modules.loaded) {
    list.modules.emplace_back(describe_module(*module)).current =
        target != nullptr && &target->module() == module.get();
  }
  return list;
}

}  // namespace warpstop::debugger
