#include "runtime/symbols/variable_finder.h"

#include <dwarf.h>

#include <algorithm>
#include <set>

#include "runtime/symbols/inferred_value.h"
#include "runtime/symbols/numba.h"
#include "support/error.h"
#include "support/text.h"

namespace warpstop::symbols {
namespace {

using Role = Variable::Role;

constexpr const char* kNotLive = "not live at this instruction";

/// The values of DW_AT_address_class that go with a fixed address.
enum AddressClass : uint8_t { kConstantClass = 4, kGlobalClass = 5, kParameterClass = 7, kSharedClass = 8 };

std::optional<cubin::Kernel> kernel_of_section(const cubin::Cubin& cubin, uint32_t section) {
  const cubin::Symbol* first = cubin.function_at({section, 0});
  return first != nullptr && first->is_kernel() ? std::optional(cubin.kernel(first->name)) : std::nullopt;
}

bool is_in_shared_memory(const cubin::Cubin& cubin, const cubin::Symbol& symbol) {
  const std::string_view home = cubin.sections()[symbol.section()].name;
  return !symbol.is_section() && (home.starts_with(".nv.shared.") || home == ".nv_debug.shared");
}

Location location_of_symbol(const cubin::Cubin& cubin, const cubin::Symbol& symbol) {
  const auto offset = static_cast<uint32_t>(symbol.entry.st_value);
  if (is_in_shared_memory(cubin, symbol)) return InShared{offset};
  if (cubin.sections()[symbol.section()].constant_bank()) return InConstant{std::string(symbol.name), offset};
  return InGlobal{std::string(symbol.name)};
}

std::string variable_name(const Die& die) { return printable(Name::of_symbol(die.text(DW_AT_name)).components.back()); }

/// Memory is the variable itself, whatever was recorded of its assignments. A kernel's parameters cannot be written,
/// so one that the code assigns is there only until then.
bool lives_in_memory(const Die& die) {
  const std::span<const Dwarf_Op> single = die.expression(DW_AT_location);
  if (single.empty()) return false;
  return single[0].atom == DW_OP_fbreg ||
         (single[0].atom == DW_OP_addr && die.number(DW_AT_address_class) != kParameterClass);
}

/// A static variable of a function has that function, with its parameters, in its name.
bool is_function_static(const Name& name) {
  return name.components.size() > 1 && Name::parse(name.components[name.components.size() - 2]).has_parameters &&
         name.components[name.components.size() - 2] != "(anonymous namespace)";
}

}  // namespace

TypeReader* VariableFinder::types() {
  if (!types_ && map_.has_entries()) types_.emplace(map_);
  return types_ ? &*types_ : nullptr;
}

const RegisterMap& VariableFinder::registers() {
  if (!registers_) registers_.emplace(map_);
  return *registers_;
}

Name VariableFinder::function_of(Scope scope) {
  const std::vector<Level>& levels = map_.run_at(scope.address).levels;
  return Name::of_symbol(levels[std::min<size_t>(scope.inline_level, levels.size() - 1)].symbol);
}

/// The entry of the scope's function or inlined call, then its lexical blocks that hold the address.
std::vector<Die> VariableFinder::blocks_of(Scope scope) {
  if (!map_.has_entries()) return {};
  std::vector<Die> path = map_.scopes_at(scope.address);
  const auto is_function = [](const Die& die) { return die.tag() != DW_TAG_lexical_block; };
  for (unsigned level = 0; !path.empty(); ++level) {
    const auto function = std::find_if(path.rbegin(), path.rend(), is_function).base() - 1;
    if (level == scope.inline_level) return {function, path.end()};
    path.erase(function, path.end());
  }
  return {};
}

std::vector<Variable> VariableFinder::kernel_parameters(uint32_t section) {
  const std::optional<cubin::Kernel> kernel = kernel_of_section(map_.cubin(), section);
  if (!kernel) return {};
  std::vector<TypeRef> declared;
  if (const std::vector<Die> blocks = blocks_of({{section, 0}}); !blocks.empty()) {
    for (const Die& die : blocks[0].children()) {
      if (die.tag() == DW_TAG_formal_parameter) declared.push_back(types()->type_of(die));
    }
  }
  if (declared.size() != kernel->parameters.size()) {
    declared.clear();
    for (const std::string& text : Name::of_symbol(kernel->name).parameters)
      declared.push_back(parse_parameter_type(printable(text)));
  }

  std::vector<Variable> parameters;
  for (size_t i = 0; i < kernel->parameters.size(); ++i) {
    const auto [offset, size] = kernel->parameters[i];
    TypeRef type = declared.size() == kernel->parameters.size() ? declared[i] : opaque_type("", size);
    if (type->size != size) type = opaque_type(type->name, size);
    parameters.push_back(
        {fmt::format("arg{}", i), Role::kParameter, type, InParameters{offset, kernel->parameter_base + offset}});
  }
  std::vector<Variable> named = parameters;
  inference_.name_parameters(section, named);
  for (size_t i = 0; i < named.size(); ++i) parameters[i].type = named[i].type;
  return parameters;
}

bool VariableFinder::is_in_kernel(Scope scope) {
  const cubin::Symbol* function = map_.cubin().function_at(scope.address);
  return function != nullptr && function->is_kernel() &&
         scope.inline_level + 1 == map_.run_at(scope.address).levels.size();
}

std::vector<Variable> VariableFinder::parameters_in(Scope scope) {
  std::vector<Variable> parameters;
  if (!blocks_of(scope).empty()) {
    parameters = variables_in(scope);
    std::erase_if(parameters, [](const Variable& variable) { return variable.role != Role::kParameter; });
  } else if (is_in_kernel(scope)) {
    parameters = kernel_parameters(scope.address.section);
    inference_.name_parameters(scope.address.section, parameters);
  }
  return parameters;
}

/// A list has a parameter that the kernel changes as `NAME@entry`, unless registers give its present value.
std::vector<Variable> VariableFinder::inferred_scope(Scope scope, std::optional<std::string_view> name) {
  // Most conditions name only these, and need not wait for the analysis of a large kernel.
  if (name == "threadIdx" || name == "blockIdx" || name == "blockDim" || name == "gridDim") return {};
  std::vector<Variable> variables = parameters_in(scope), inferred = inference_.variables_in(scope);
  for (size_t i = 0, count = variables.size(); i < count; ++i) {
    if (!variables[i].name.ends_with(inference::kAtEntry)) continue;
    const std::string plain = variables[i].name.substr(0, variables[i].name.size() - inference::kAtEntry.size());
    const auto is_it = [&](const Variable& each) { return each.role == Role::kParameter && each.name == plain; };
    const auto found = std::ranges::find_if(inferred, is_it);
    Variable now = found != inferred.end() ? *found : Variable{plain, Role::kParameter, variables[i].type};
    std::erase_if(inferred, is_it);
    const auto* value = std::get_if<Inferred>(&now.location);
    if (value == nullptr)
      now.location = Unavailable{fmt::format("the kernel may have changed it; see {}", variables[i].name)};
    if (name ? name == plain : value != nullptr && value->value->term()) variables[i] = std::move(now);
  }
  std::ranges::move(inferred, std::back_inserter(variables));
  return variables;
}

std::vector<Variable> VariableFinder::variables_in(Scope scope) { return read_scope(scope, std::nullopt); }

std::vector<Variable> VariableFinder::read_scope(Scope scope, std::optional<std::string_view> name) {
  const bool in_kernel = is_in_kernel(scope);
  const std::vector<Die> blocks = blocks_of(scope);
  if (blocks.empty()) return inferred_scope(scope, name);
  const auto is_wanted = [&](const Die& die) {
    return !variable_name(die).empty() && (!name || variable_name(die) == name);
  };

  std::vector<Die> parameters = blocks[0].children();
  std::erase_if(parameters, [](const Die& die) { return die.tag() != DW_TAG_formal_parameter; });
  // Until a kernel's prologue has copied its parameters, they are where the launch put them.
  std::vector<Variable> passed, variables;
  if (in_kernel && scope.address < map_.body_start(scope.address)) passed = kernel_parameters(scope.address.section);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!is_wanted(parameters[i])) continue;
    Variable& variable = variables.emplace_back(read_variable(parameters[i], scope, i));
    if (passed.size() == parameters.size() && passed[i].type->size == variable.type->size)
      variable.location = passed[i].location;
  }
  for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
    for (const Die& die : block->children()) {
      if (die.tag() == DW_TAG_variable && is_wanted(die)) add_local(die, scope, variables);
    }
  }
  return variables;
}

/// Python has one variable for each name, so there a local with a parameter's name is that parameter's later value.
void VariableFinder::add_local(const Die& die, Scope scope, std::vector<Variable>& variables) {
  Variable local = read_variable(die, scope, std::nullopt);
  const auto same = std::ranges::find(variables, local.name, &Variable::name);
  if (same == variables.end() || same->role != Role::kParameter || !is_from_numba(die)) {
    variables.push_back(std::move(local));
  } else if (may_have_passed_line(map_, scope, die.number(DW_AT_decl_line).value_or(0))) {
    *same = {local.name, Role::kParameter, local.type, local.location};
  }
}

Variable VariableFinder::read_variable(const Die& die, Scope scope, std::optional<size_t> ordinal) {
  Variable variable{variable_name(die), ordinal ? Role::kParameter : Role::kLocal, types()->type_of(die)};
  variable.location = lives_in_memory(die) ? locate(die, die.expression(DW_AT_location), *variable.type, scope.address)
                                           : locate_reaching(die, *variable.type, scope, ordinal);
  if (const std::optional<Unavailable> too_early = check_assigned(die, variable, scope)) variable.location = *too_early;
  if (lives_in_memory(die) && is_from_numba(die)) {
    resolve_numba_slot(map_, *types(), die, scope, numba_assignments(map_, blocks_of(scope).at(0), die), variable);
  }
  const bool may_be_stale = (!lives_in_memory(die) || is_from_numba(die)) && !variable.type->is_const &&
                            !std::holds_alternative<Unavailable>(variable.location);
  if (may_be_stale && map_.outline_of(die) == nullptr) map_.note_unchecked(die);
  return variable;
}

const ReachingValues& VariableFinder::reaching_values(const Die& die, Scope scope, std::optional<size_t> ordinal) {
  const std::pair key{die.offset(), map_.outline_of(die) != nullptr};
  if (const auto known = reaching_.find(key); known != reaching_.end()) return known->second;
  return reaching_.try_emplace(key, map_, die, scope, ordinal, assignments_in_source(die, scope)).first->second;
}

std::vector<SourceOutline::Assignment> VariableFinder::assignments_in_source(const Die& die, Scope scope) {
  if (is_from_numba(die)) return numba_assignments(map_, blocks_of(scope).at(0), die).all;
  const SourceOutline* source = map_.outline_of(die);
  if (source == nullptr) return {};
  const auto declared = static_cast<uint32_t>(die.number(DW_AT_decl_line).value_or(0));
  return source->assignments(Name::of_symbol(die.text(DW_AT_name)).components.back(), declared)
      .value_or(std::vector<SourceOutline::Assignment>());
}

Location VariableFinder::locate_reaching(const Die& die, const Type& type, Scope scope, std::optional<size_t> ordinal) {
  using Verdict = ReachingValues::Verdict;
  const ReachingValues& values = reaching_values(die, scope, ordinal);
  Location found = Unavailable{kNotLive};
  for (uint32_t i = 0; i < values.locations().size(); ++i) {
    Location place = locate(die, values.locations()[i], type, scope.address);
    const auto* unavailable = std::get_if<Unavailable>(&place);
    if (unavailable != nullptr && unavailable->reason == kNotLive) continue;
    Verdict verdict = values.judge(i, scope.address.offset / kInstructionSize);
    if (ordinal && is_from_numba(die)) {
      if (const std::optional<bool> holds = holds_numba_argument(map_, scope.address.section, values.locations()[i]))
        verdict = *holds ? Verdict::kHolds : Verdict::kDoesNotHold;
    }
    auto *known = std::get_if<InPieces>(&found), *more = std::get_if<InPieces>(&place);
    if (verdict == Verdict::kHolds && known != nullptr && more != nullptr) {
      known->copies.push_back(more->pieces);
      known->copies.insert(known->copies.end(), more->copies.begin(), more->copies.end());
    } else if (verdict != Verdict::kDoesNotHold && std::holds_alternative<Unavailable>(found)) {
      found = verdict == Verdict::kHolds ? std::move(place)
                                         : Unavailable{"the compiler did not record an assignment to it"};
    }
  }
  return found;
}

Location VariableFinder::locate(const Die& die, std::span<const Dwarf_Op> expression, const Type& type,
                                CodeAddress address) {
  if (const std::optional<ByteView> bytes = die.block(DW_AT_const_value); bytes && bytes->size() == type.size) {
    return KnownValue{{bytes->begin(), bytes->end()}};
  }
  if (const std::optional<uint64_t> bits = die.number(DW_AT_const_value); bits && type.is_scalar()) {
    return known_value(*bits, type);
  }
  if (expression.empty()) return Unavailable{kNotLive};
  const Dwarf_Op& first = expression[0];
  if (first.atom == DW_OP_fbreg) return locate_on_stack(expression, address);
  if (first.atom == DW_OP_addr && expression.size() == 1) return locate_static(die, first.number, address);
  if (first.atom == DW_OP_regx && expression.size() == 1) {
    const auto places = registers().find_all(address, ptx_register_name(first.number), type.size);
    return places.empty() ? Location(Unavailable{kNotLive}) : InPieces{places[0], {places.begin() + 1, places.end()}};
  }
  if (first.atom == DW_OP_bregx && expression.size() == 1) {
    const auto places = registers().find_all(address, ptx_register_name(first.number), sizeof(uint64_t));
    return places.empty() ? Location(Unavailable{kNotLive}) : Indirect{places[0], static_cast<int64_t>(first.number2)};
  }
  const bool is_literal = first.atom == DW_OP_consts || first.atom == DW_OP_constu;
  if (is_literal && expression.size() == 2 && expression[1].atom == DW_OP_stack_value && type.is_scalar()) {
    return known_value(first.number, type);
  }
  return Unavailable{"its DWARF location is of a form that is not supported"};
}

Location VariableFinder::locate_static(const Die& die, uint64_t address, CodeAddress code) {
  const auto offset = static_cast<uint32_t>(address);
  switch (die.number(DW_AT_address_class).value_or(0)) {
    case kSharedClass: return InShared{offset};
    case kConstantClass:
    case kGlobalClass: {
      const cubin::Symbol* symbol = map_.cubin().find_symbol(die.symbol());
      if (symbol == nullptr || !symbol->is_defined()) return Unavailable{"the linker left it out"};
      return location_of_symbol(map_.cubin(), *symbol);
    }
    case kParameterClass: {
      const std::optional<cubin::Kernel> kernel = kernel_of_section(map_.cubin(), code.section);
      if (kernel && offset >= kernel->parameter_base) return InParameters{offset - kernel->parameter_base, offset};
      break;
    }
    default: break;
  }
  return Unavailable{"it is in a memory space that is not supported"};
}

Location VariableFinder::locate_on_stack(std::span<const Dwarf_Op> expression, CodeAddress address) {
  const CallFrameRules* rules = symbols_.call_frames().rules_at(address);
  if (rules == nullptr) return Unavailable{"its function has no call frame information"};
  InLocal place{rules->cfa_register, rules->cfa_offset + static_cast<int32_t>(expression[0].number)};
  for (const Dwarf_Op& operation : expression.subspan(1)) {
    if (operation.atom == DW_OP_plus_uconst) {
      place.offset += static_cast<uint32_t>(operation.number);
    } else if (operation.atom != DW_OP_nop) {
      return Unavailable{"its DWARF location is of a form that is not supported"};
    }
  }
  if (place.base == 1 && place.offset < 0) return Unavailable{"its frame is not on the stack here"};
  return place;
}

/// A stack slot exists before anything is stored in it, and the ranges of small values can begin too soon.
std::optional<Unavailable> VariableFinder::check_assigned(const Die& die, const Variable& variable, Scope scope) {
  const Location& location = variable.location;
  const bool in_pieces = std::holds_alternative<InPieces>(location);
  const bool unavailable = std::holds_alternative<Unavailable>(location);
  const bool known = std::holds_alternative<KnownValue>(location);
  if (!in_pieces && !unavailable && !known && !std::holds_alternative<InLocal>(location)) return std::nullopt;
  if (scope.address < map_.body_start(scope.address)) return Unavailable{"not set up yet, in the function's prologue"};
  if (variable.role == Role::kParameter) return std::nullopt;

  // The moves at a join may have the line of any statement.
  scope.address = map_.past_fillers(scope.address);
  const std::vector<Level>& levels = map_.run_at(scope.address).levels;
  if (scope.inline_level >= levels.size()) return std::nullopt;
  const Level& here = levels[scope.inline_level];
  const uint64_t declared = die.number(DW_AT_decl_line).value_or(0);
  const std::optional<uint32_t> file = map_.file_of(die, DW_AT_decl_file);
  if (here.line == 0 || file != here.file || here.line > declared) return std::nullopt;
  const bool exact_range = in_pieces && variable.type->size >= 4;
  if (here.line == declared && (exact_range || has_passed_line(scope, declared))) return std::nullopt;
  return Unavailable{"not assigned yet"};
}

/// Whether a line has begun and later ones have followed before the address, as a loop's body does before its
/// increment.
bool VariableFinder::has_passed_line(Scope scope, uint64_t line) {
  const std::vector<Level>& levels = map_.run_at(scope.address).levels;
  const Level& here = levels[scope.inline_level];
  const size_t depth = levels.size() - scope.inline_level;
  bool begun = false;
  for (const Run& run : map_.runs(scope.address.section)) {
    if (run.end > scope.address.offset) break;
    if (run.levels.size() < depth || map_.is_filler(scope.address.section, run.end / kInstructionSize - 1)) continue;
    const Level& there = run.levels[run.levels.size() - depth];
    if (there.copy != here.copy || there.file != here.file) continue;
    if (begun && there.line > line) return true;
    begun |= there.line == line;
  }
  return false;
}

const std::vector<VariableFinder::Global>& VariableFinder::globals() {
  if (globals_) return *globals_;
  const cubin::Cubin& cubin = map_.cubin();
  std::vector<Global> all;
  std::set<std::string_view> described;
  for (const Die& die : map_.has_entries() ? map_.entries()->top_level() : std::vector<Die>()) {
    if (die.tag() != DW_TAG_variable || (die.expression(DW_AT_location).empty() && !die.number(DW_AT_const_value)))
      continue;
    if (described.insert(die.symbol()).second) all.push_back({Name::of_symbol(die.symbol()), nullptr, die});
  }
  const auto add = [&](const cubin::Symbol& symbol) {
    const bool made_up =
        symbol.name.empty() || symbol.name.starts_with('$') || symbol.name.starts_with("__nv_reserved");
    if (!made_up && !described.contains(symbol.name)) all.push_back({Name::of_symbol(symbol.name), &symbol});
  };
  for (const cubin::Variable& variable : cubin.variables()) add(*variable.symbol);
  for (const cubin::Symbol& symbol : cubin.symbols()) {
    if (is_in_shared_memory(cubin, symbol)) add(symbol);
  }
  return globals_.emplace(std::move(all));
}

/// The nearest in the function's own scopes; else, as `using` leaves no trace, the only one of that name anywhere.
std::optional<Variable> VariableFinder::find_global(Scope scope, std::string_view name) {
  const Name function = function_of(scope);
  const Name typed = Name::parse(name);
  std::multimap<int64_t, const Global*, std::greater<>> matches;
  for (const Global& global : globals()) {
    if (!typed.names(global.name)) continue;
    const std::optional<size_t> depth = global.name.nearness_to(function);
    if (!depth && typed.components.size() == 1 && is_function_static(global.name)) continue;
    matches.emplace(depth ? static_cast<int64_t>(*depth) : -1, &global);
  }
  if (matches.empty()) return inference_.find_global(scope, name);
  const Global& best = *matches.begin()->second;
  if (matches.count(matches.begin()->first) > 1) {
    throw Error("{} is ambiguous: it may be {} or {}", printable(name), best.name.qualified(),
                std::next(matches.begin())->second->name.qualified());
  }
  Variable variable{best.name.qualified(), Role::kGlobal};
  if (best.die) {
    variable.type = types()->type_of(*best.die);
  } else if (!is_function_static(best.name)) {
    variable.type = inference_.type_of_global(scope, best.name.plain(), best.symbol->entry.st_size);
  }
  if (!variable.type) variable.type = opaque_type("", best.symbol->entry.st_size);
  variable.location = best.die ? locate(*best.die, best.die->expression(DW_AT_location), *variable.type, scope.address)
                               : location_of_symbol(map_.cubin(), *best.symbol);
  return variable;
}

std::optional<Variable> VariableFinder::find(Scope scope, std::string_view name) {
  const std::vector<Variable> variables = read_scope(scope, name);
  for (const Role role : {Role::kLocal, Role::kParameter}) {
    for (const Variable& variable : variables) {
      if (variable.role == role && variable.name == name) return variable;
    }
  }
  if (name.ends_with(inference::kAtEntry)) {
    const std::vector<Variable> parameters = parameters_in(scope);
    const auto is_it = [&](const Variable& each) {
      return std::holds_alternative<InParameters>(each.location) && each.name + "@entry" == name;
    };
    const auto unchanged = std::ranges::find_if(parameters, is_it);
    return unchanged != parameters.end() ? std::optional(*unchanged) : std::nullopt;
  }
  if (std::optional<Variable> global = find_global(scope, name)) return global;
  for (const Variable& parameter : kernel_parameters(scope.address.section)) {
    if (parameter.name == name) return parameter;
  }
  return std::nullopt;
}

std::vector<std::string> VariableFinder::names(Scope scope) {
  std::set<std::string> all;
  for (const Variable& variable : variables_in(scope)) all.insert(variable.name);
  for (const Global& global : globals()) {
    if (!is_function_static(global.name)) all.insert(global.name.plain());
  }
  return {all.begin(), all.end()};
}

}  // namespace warpstop::symbols
