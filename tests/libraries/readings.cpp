#include "tests/libraries/readings.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "instrumentation/sass/decode.h"
#include "instrumentation/sass/effects.h"
#include "support/words.h"

namespace warpstop::test {
namespace {

using sass::Kind;

/// A line of nvdisasm's, taken apart.
struct Printed {
  explicit Printed(std::string_view text) {
    name = take_word(text);
    if (name.starts_with('@')) name = take_word(text);
    mnemonic = name.substr(0, name.find('.'));
    while (!text.empty()) {
      const std::string_view word = take_word(text);
      operands.push_back(word.substr(0, word.find(',')));
    }
  }

  bool is(std::initializer_list<std::string_view> names) const { return std::ranges::count(names, mnemonic) > 0; }

  std::string_view name, mnemonic;  ///< with and without its modifiers
  std::vector<std::string_view> operands;
};

/// N, for an operand that is just `prefix` and N.
std::optional<unsigned> numbered(std::string_view operand, std::string_view prefix) {
  const std::string_view digits = operand.substr(std::min(prefix.size(), operand.size()));
  if (!operand.starts_with(prefix) || digits.empty() || digits.find_first_not_of("0123456789") != digits.npos)
    return {};
  return std::stoul(std::string(digits));
}

bool is_predicate(std::string_view operand) { return operand.starts_with('P') || operand.starts_with("UP"); }

/// The operands that it writes: some predicates and at most one register, in either order.
std::vector<std::string_view> results_of(const Printed& printed) {
  if (printed.is({"BRA", "BRX", "BRXU", "CALL", "RET", "WARPSYNC", "NANOSLEEP", "BAR", "EXIT", "BREAK"})) return {};
  const bool only_predicates =
      printed.mnemonic.ends_with("SETP") || printed.is({"HSETP2", "FCHK", "R2P", "UR2UP", "PLOP3", "UPLOP3"});
  std::vector<std::string_view> results;
  bool has_register = only_predicates;
  for (const std::string_view operand : printed.operands) {
    if (results.size() == (has_register ? 2 : 3) || (!is_predicate(operand) && std::exchange(has_register, true)))
      break;
    results.push_back(operand);
  }
  return results;
}

bool agrees_on_kind(sass::Instruction instruction, const Printed& printed) {
  static const std::map<std::string_view, std::vector<Kind>> kControl{
      {"BRA", {Kind::kBranch}},
      {"BRX", {Kind::kIndirectBranch}},
      {"BRXU", {Kind::kIndirectBranch}},
      {"CALL", {Kind::kBranch, Kind::kIndirectCall, Kind::kAbsoluteCall, Kind::kAbsoluteIndirectCall}},
      {"RET", {Kind::kReturn}},
      {"EXIT", {Kind::kExit}},
      {"BSYNC", {Kind::kConverge}},
      {"BREAK", {Kind::kBreak}},
      {"YIELD", {Kind::kYield}},
      {"NANOSLEEP", {Kind::kYield}},
      {"WARPSYNC", {Kind::kWarpSync, Kind::kCollective}},
      {"ENDCOLLECTIVE", {Kind::kEndCollective}},
      {"BAR", {Kind::kBlockBarrier}},
  };
  const auto is_among = [kind = sass::kind_of(instruction)](const auto& row) {
    return std::ranges::count(row.second, kind) > 0;
  };
  const auto row = kControl.find(printed.mnemonic);
  return row == kControl.end() ? std::ranges::none_of(kControl, is_among) : is_among(*row);
}

bool agrees_on_target(const sass::Architecture& architecture, sass::Instruction instruction, uint32_t offset,
                      const Printed& printed) {
  // An indirect branch's is printed as a distance.
  if (!sass::has_target(instruction) || printed.is({"BRX", "BRXU"})) return !printed.is({"BRA", "BSSY"});
  const int64_t target = sass::target_of(architecture, instruction, offset);
  return target < 0 || printed.operands.back() == fmt::format("{:#x}", target);
}

bool covers_uniform_results(const sass::Architecture& architecture, sass::Instruction instruction,
                            const Printed& printed) {
  const sass::WarpResources used = sass::warp_resources(architecture, std::span(&instruction, 1));
  return std::ranges::all_of(results_of(printed), [&](std::string_view result) {
    if (const auto predicate = numbered(result, "UP")) return (used.uniform_predicates >> *predicate & 1) != 0;
    const auto number = numbered(result, "UR");
    return !number || *number < used.uniform_registers;
  });
}

bool agrees_on_destination(sass::Instruction instruction, const Printed& printed) {
  std::optional<unsigned> written;
  for (const std::string_view result : results_of(printed)) {
    if (!written) written = numbered(result, "R");
  }
  // These have two destinations, of which nvdisasm prints the second first.
  if (printed.is({"TEX", "TLD", "TLD4", "TXD"}) || printed.name.ends_with(".256")) {
    const auto second = std::ranges::find_if_not(printed.operands, is_predicate) + 1;
    if (!printed.is({"STG"})) written = numbered(*second, "R");
  }
  // Only a shadow reads the schedule.
  if (sass::kind_of(instruction) == Kind::kUnknownControl) return true;
  if (sass::writes_stack_pointer(instruction) && written != sass::kStackPointer.number) return false;
  const std::optional<sass::Reg> found = sass::destination_of(instruction);
  const bool self_move = printed.is({"MOV"}) && printed.operands[0] == printed.operands[1];
  return self_move || (found ? written == found->number : !written);
}

bool agrees_on_constant(const sass::Architecture& architecture, sass::Instruction instruction, std::string_view text) {
  if (sass::may_read_bank(architecture, instruction, 4) != (text.find("c[0x4]") != text.npos)) return false;
  const std::optional<sass::Constant> constant = sass::constant_read(architecture, std::span(&instruction, 1));
  if (!constant || constant->offset == 0 || constant->offset >= 0x8000) return true;  // printed as RZ, or as negative
  return text.find(fmt::format("c[{:#x}]", constant->bank)) != text.npos &&
         text.find(fmt::format("[{:#x}]", constant->offset)) != text.npos;
}

}  // namespace

std::string misreading(const sass::Architecture& architecture, sass::Instruction instruction, uint32_t offset,
                       std::string_view text) {
  const Printed printed(text);
  const auto of_mnemonic = [&](const char* what) { return fmt::format("the {} of {}", what, printed.mnemonic); };
  if (!agrees_on_kind(instruction, printed)) return of_mnemonic("kind");
  if (!agrees_on_target(architecture, instruction, offset, printed)) return of_mnemonic("target");
  if (!covers_uniform_results(architecture, instruction, printed)) return of_mnemonic("uniform results");
  if (!agrees_on_destination(instruction, printed)) return of_mnemonic("destination");
  if (!agrees_on_constant(architecture, instruction, text)) return of_mnemonic("constant");
  return {};
}

}  // namespace warpstop::test
