#include <algorithm>
#include <cctype>

#include "runtime/debugger/catching/check.h"
#include "runtime/debugger/catching/thread_access.h"
#include "runtime/expression/binder.h"
#include "runtime/expression/format.h"
#include "runtime/expression/thread_view.h"

namespace warpstop::debugger {
namespace {

class WatchCheck : public Check {
 public:
  WatchCheck(Target& target, const Catchpoint& watchpoint)
      : target_(target), kind_(watchpoint.kind), watched_(watchpoint.watched.value()), text_(watchpoint.expression) {
    const rewrite::KernelCode code = target.code();
    const auto ignored = kind_ == api::CatchKind::kWatch ? sass::Access::Kind::kLoad : sass::Access::Kind::kStore;
    const auto space = watched_.shared ? expression::Space::kShared : expression::Space::kGlobal;
    auto found = rewrite::find_accesses(code);
    unchecked = std::move(found.unchecked);
    for (rewrite::AccessSite& site : found.sites) {
      if (kind_ != api::CatchKind::kAwatch && site.access.kind == ignored) continue;
      auto condition = rewrite::touches(code, site, space, watched_.range.start, watched_.range.size);
      if (!condition) continue;
      sites.push_back({site.offset, std::move(condition)});
      accesses_.push_back(std::move(site));
    }
  }

  void begin() override { pending_ = {}; }

  /// Threads that stopped together are taken to go on in order, so each finds what the one before has left.
  bool confirms(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    const ThreadAccess access(target_, accesses_[site], thread, spaces);
    const uint64_t first = std::max(access.address, watched_.range.start);
    const uint64_t end = std::min(access.address + access.used, watched_.range.start + watched_.range.size);
    if (first >= end) return false;
    element_ = (first - watched_.range.start) / watched_.element->size;
    try {
      return foresee(access, first, end, spaces) || kind_ != api::CatchKind::kWatch;
    } catch (const Error&) {
      old_ = new_ = {watched_.element, {}, "the debugger cannot read this memory"};
      return true;
    }
  }

  Finding describe(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    const ThreadAccess access(target_, accesses_[site], thread, spaces);
    Finding finding = access.finding(kind_);
    finding.expression = text_;
    finding.old = expression::format_value(old_);
    if (watched_.range.size > watched_.element->size) finding.element = element_;
    const std::string what = finding.element ? fmt::format("element {}", element_) : "it";
    if (access.form.kind == sass::Access::Kind::kLoad) {
      finding.message = fmt::format("This {} reads {}: {}.", access.text(), what, *finding.old);
    } else {
      finding.new_ = expression::format_value(new_);
      finding.message =
          fmt::format("This {} takes {} from {} to {}.", access.text(), what, *finding.old, *finding.new_);
    }
    return finding;
  }

  void define_variables(expression::History& history) override {
    history.variables["$old"] = old_;
    history.variables["$new"] = new_;
  }

 private:
  expression::Value element_value(const ThreadAccess& like, expression::Spaces& spaces) const {
    const uint64_t size = watched_.element->size;
    return {watched_.element, pending_.read(spaces, like, watched_.range.start + element_ * size, size)};
  }

  /// Finds the first element that changes between two addresses, and its values. False if none does.
  bool foresee(const ThreadAccess& access, uint64_t first, uint64_t end, expression::Spaces& spaces) {
    if (access.form.kind == sass::Access::Kind::kLoad || access.opaque) {
      old_ = new_ = element_value(access, spaces);
      if (access.form.kind == sass::Access::Kind::kLoad) return false;
      new_ = {watched_.element, {}, "not known until the instruction has run"};
      return true;
    }
    const Bytes before = pending_.read(spaces, access, access.address, access.used);
    const Bytes after = access.applied_to(before, target_.stop().blocks.at(access.thread.block));
    uint64_t at = first;
    while (at < end && before[at - access.address] == after[at - access.address]) ++at;
    if (at < end) element_ = (at - watched_.range.start) / watched_.element->size;
    old_ = element_value(access, spaces);
    pending_.write(access, after);
    new_ = element_value(access, spaces);
    return at < end;
  }

  Target& target_;
  const api::CatchKind kind_;
  const Watched watched_;
  const std::string text_;
  std::vector<rewrite::AccessSite> accesses_;
  PendingWrites pending_;
  uint64_t element_ = 0;
  expression::Value old_, new_;
};

bool needs_thread(const expression::Term& term) {
  using expression::Operation;
  const bool own = term.operation >= Operation::kRegister && term.operation <= Operation::kWindow;
  const bool in_block = term.space == expression::Space::kShared || term.space == expression::Space::kLocal;
  return own || (term.operation == Operation::kLoad && in_block) || std::ranges::any_of(term.operands, needs_thread);
}

Watched watched_in(const expression::Expression& text, Target& target, const expression::History& history,
                   const symbols::Frame& frame, std::optional<ThreadId> thread) {
  using expression::Space;
  const device::Launch& launch = target.launch();
  expression::Spaces spaces(target.stop(), *launch.device, *launch.module);
  const auto compute = [&](const expression::Term& term) {
    if (!thread && needs_thread(term)) throw Error("It depends on a thread.");
    return expression::ThreadView{spaces, thread.value_or(ThreadId()), frame.registers}.compute(term);
  };
  const expression::Binder binder(
      {&target.symbols(), launch.module.get(), launch.kernel, frame.scope, frame.pc, &history}, text, compute);
  const expression::Operand object = expression::referent(binder.bind(binder.root()));
  if (object.form != expression::Operand::Form::kMemory) {
    throw Error("{} is not in memory. Only global and shared memory can be watched.", text.text());
  }
  Space space = object.storage;
  Watched watched{.element = object.field ? symbols::integer_type(object.field->unit, false) : object.type};
  try {
    watched.range = {compute(object.term), watched.element->size};
  } catch (const expression::UnavailableValue& reason) {
    throw Error("The address is unavailable: {}.", reason.what());
  }
  for (const Space inner : {Space::kShared, Space::kLocal}) {
    const uint64_t window = spaces.window(inner);
    if (space != Space::kGeneric || window == 0 || watched.range.start - window >= state::Windows::kSize) continue;
    space = inner;
    watched.range.start -= window;
  }
  if (space != Space::kGeneric && space != Space::kGlobal && space != Space::kShared) {
    throw Error("{} is in {} memory. Only global and shared memory can be watched.", text.text(),
                expression::space_name(space).substr(1));
  }
  if (watched.range.size == 0) throw Error("Its size is not known. Give a type and a count, as in *(int*)p@64.");
  if (space == Space::kShared &&
      !device::Range{0, state::Windows::kSize}.contains(watched.range.start, watched.range.size)) {
    throw Error("That is outside shared memory.");
  }
  while (watched.element->kind == symbols::Type::Kind::kArray) watched.element = watched.element->target;
  if (watched.element->kind == symbols::Type::Kind::kOpaque && watched.range.size > sizeof(uint64_t)) {
    watched.element = symbols::opaque_type("", watched.range.size % 4 == 0 ? 4 : 1);  // most likely an array
  }
  watched.shared = space == Space::kShared;
  watched.kernel = launch.kernel;
  return watched;
}

bool continues_operand(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_$.[").find(letter) != std::string_view::npos;
}

}  // namespace

std::unique_ptr<Check> make_watch_check(Target& target, const Catchpoint& watchpoint) {
  return std::make_unique<WatchCheck>(target, watchpoint);
}

Watched find_watched(const expression::Expression& expression, Target& target, const expression::History& history,
                     ThreadId thread, const symbols::Frame& frame) {
  return watched_in(expression, target, history, frame, thread);
}

std::optional<Watched> find_watched_at_launch(const expression::Expression& expression, Target& target,
                                              const expression::History& history) {
  // Local names have a scope only after the prologue, and parameters are where the launch put them only before it.
  const cubin::CodeAddress entry{target.execution().sections().at(0), 0};
  for (const cubin::CodeAddress address : {target.symbols().body_start(entry), entry}) {
    try {
      const auto outermost = static_cast<unsigned>(target.symbols().frames_at(address).size() - 1);
      return watched_in(expression, target, history, {address, {address, outermost}}, std::nullopt);
    } catch (const Error&) {
    }
  }
  return std::nullopt;
}

std::shared_ptr<const expression::Expression> condition_after_write(const Breakpoint& watchpoint) {
  const Watched& watched = watchpoint.catchpoint->watched.value();
  if (!watchpoint.condition || watched.range.size > watched.element->size) return watchpoint.condition;
  const std::string& name = watchpoint.catchpoint->expression;
  std::string text = watchpoint.condition->text();
  for (size_t at = text.find(name); at != text.npos; at = text.find(name, at + 1)) {
    const std::string_view before = std::string_view(text).substr(0, at),
                           after = std::string_view(text).substr(at + name.size());
    const bool starts = before.empty() || !(continues_operand(before.back()) && before.back() != '[');
    const bool ends = after.empty() || !continues_operand(after.front()) || after.front() == '.';
    if (starts && ends && !before.ends_with("->") && !before.ends_with("::")) text.replace(at, name.size(), "$new");
  }
  try {
    return std::make_shared<const expression::Expression>(expression::Expression::parse(text));
  } catch (const Error&) {
    return watchpoint.condition;  // the words were alike by chance, as `*p` is in `2 *p`
  }
}

}  // namespace warpstop::debugger
