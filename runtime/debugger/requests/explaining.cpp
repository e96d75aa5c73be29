// `info values` and `why`, and the links that a caught fault shows unasked.
#include <algorithm>

#include "runtime/debugger/explaining/line_values.h"
#include "runtime/debugger/requests/chain_subjects.h"
#include "runtime/debugger/requests/events.h"
#include "runtime/debugger/requests/requests.h"
#include "runtime/debugger/requests/source.h"
#include "runtime/debugger/requests/viewpoint.h"
#include "support/text.h"

namespace warpstop::debugger {
namespace {

/// Calls `use` with the logs of a thread's block, and says in its place why there are none.
template <typename Use>
auto with_logs(Session& session, ThreadId thread, const Use& use) {
  try {
    const std::shared_ptr<ThreadLogs> logs = ThreadLogs::of(session.target(), thread.block);
    logs->replay().interrupt_if([&session] { return session.interrupts_waiting > 0; });
    return use(*logs);
  } catch (const NotReplayed& reason) {
    throw Error("What this thread did is not known: {}.", reason.what());
  }
}

uint32_t count_or(std::optional<uint32_t> count, uint32_t usual) {
  if (count && (*count == 0 || *count > api::Explain::kMostLinks))
    throw Error("The count must be from 1 to {}.", api::Explain::kMostLinks);
  return count.value_or(usual);
}

bool loads_global(const api::Operation& operation) {
  return operation.kind == api::OperationKind::kLoaded && operation.space == api::Space::kGlobal;
}

std::vector<std::string> replay_notes(const ValueNames& names, ThreadLogs& logs, const replay::ThreadLog& log,
                                      bool has_loads) {
  std::vector<std::string> notes = names.notes(logs.replay().knows_start());
  if (has_loads && !logs.replay().knows_start())
    notes.insert(notes.begin(), "The launch's start was not recorded, so the replay has read memory as it is now.");
  if (log.repeats)
    notes.emplace_back("The thread comes here again with the same registers, as in a wait. This shows the first time.");
  return notes;
}

/// Tells the steps of a line, with those of the calls that are inlined there; or those of one instruction.
StepFilter steps_at(Target& target, const Location& location) {
  const symbols::Symbols& symbols = target.symbols();
  const rewrite::KernelCode code = target.code();
  if (location.kind == api::LocationKind::kOffset) {
    for (const cubin::CodeAddress entry : symbols.find_entries(location.name)) {
      if (const auto offset = code.offset_of(entry + location.number))
        return [offset = *offset](const replay::Step& step) { return step.offset == offset; };
    }
    throw Error("This kernel has no instruction at {}.", printable(location.text()));
  }
  if (location.kind != api::LocationKind::kLine) throw Error("Give a line, or an instruction as FUNCTION+OFFSET.");
  const std::vector<symbols::SourceFile> files = symbols.find_files(location.name);
  if (files.empty()) throw Error("This kernel has no lines of {}.", printable(location.name));
  return [&symbols, code, files, line = location.number,
          known = std::map<uint32_t, bool>()](const replay::Step& step) mutable {
    const auto is_there = [&](const symbols::SourceFrame& frame) {
      return frame.line && frame.line->number == line && std::ranges::count(files, frame.line->file) != 0;
    };
    const auto [found, is_new] = known.try_emplace(step.offset);
    if (is_new) found->second = std::ranges::any_of(symbols.frames_at(code.address_at(step.offset)), is_there);
    return found->second;
  };
}

void add_source_text(Session& session, api::LineValues& line) {
  if (!line.place.path || !line.place.line) return;
  const std::vector<symbols::SourceFile> files = session.target().symbols().files();
  const auto file = std::ranges::find(files, *line.place.path, &symbols::SourceFile::path);
  if (file != files.end()) line.source = source_line(session, {*file, *line.place.line});
}

std::string why_no_values(const api::ListValues& request, bool has_passed, const replay::ThreadLog& log) {
  if (!request.location) return "The thread has not loaded, computed or stored anything yet.";
  if (has_passed) return "It only moved values and worked out addresses there. \"info values/i\" shows that too.";
  if (log.first.size() + log.last.size() == log.end) return "The thread has run no instruction of that place.";
  return fmt::format("The thread has not come there in its last {} instructions.", log.last.size());
}

/// Each further thread costs a replay.
size_t threads_to_follow(ThreadLogs& logs, ThreadId thread, uint64_t instructions) {
  constexpr uint64_t kMostThreads = 16;
  logs.log(thread.thread);
  return std::clamp<uint64_t>(instructions / (logs.replay().cost() + 1), 1, kMostThreads);
}

void add_notes(api::Explanation& explanation, const ValueNames& names, ThreadLogs& logs, ValueChain& chain) {
  explanation.notes =
      replay_notes(names, logs, chain.own().log(), std::ranges::any_of(explanation.links, loads_global));
}

}  // namespace

api::ValueLog serve(Session& session, const api::ListValues& request) {
  constexpr uint32_t kUsualLines = 10, kUsualPasses = 5, kUsualInstructions = 20;
  Target& target = session.target();
  const ThreadId thread = Viewpoint(session, request.scope).thread();
  const std::optional<Location> location =
      request.location ? std::optional(in_full(session, *request.location)) : std::nullopt;
  const StepFilter is_wanted = location ? steps_at(target, *location) : [](const replay::Step&) { return true; };
  const bool by_instruction = request.instructions || (location && location->kind == api::LocationKind::kOffset);
  const bool has_lines = target.symbols().level() != symbols::DebugLevel::kNone;
  const uint32_t recent = by_instruction || !has_lines ? kUsualInstructions : kUsualLines;
  const uint32_t count = count_or(request.count, location && !request.instructions ? kUsualPasses : recent);
  return with_logs(session, thread, [&](ThreadLogs& logs) {
    ValueNames names(target);
    Operations operations(target, names, logs.log(thread.thread));
    api::ValueLog result{by_instruction ? last_instructions(operations, names, is_wanted, count)
                         : location     ? last_passes(operations, names, is_wanted, count)
                                        : recent_lines(operations, names, count)};
    bool has_loads = false, has_any = false;
    for (api::LineValues& line : result.lines) {
      if (!by_instruction) add_source_text(session, line);
      has_loads |= std::ranges::any_of(line.operations, loads_global);
      has_any |= !line.operations.empty();
    }
    result.notes = replay_notes(names, logs, operations.log(), has_loads);
    if (!has_any) result.notes.push_back(why_no_values(request, !result.lines.empty(), operations.log()));
    return result;
  });
}

api::Explanation serve(Session& session, const api::Explain& request) {
  constexpr uint32_t kUsualLinks = 40;
  constexpr uint64_t kInstructionsForThreads = 3'000'000;
  Target& target = session.target();
  Viewpoint view(session, request.scope);
  const uint32_t count = count_or(request.count, kUsualLinks);
  const auto expression =
      request.expression.empty() ? std::nullopt : std::optional(parse_without_assignment(request.expression));
  if (expression) view.type_of(*expression);  // a mistake in it is told before any replay
  return with_logs(session, view.thread(), [&](ThreadLogs& logs) {
    ValueNames names(target);
    ValueChain chain(target, logs, names, view.thread(),
                     threads_to_follow(logs, view.thread(), kInstructionsForThreads));
    const std::string subject =
        expression ? add_expression(chain, view, *expression) : add_next_operands(chain, target, false);
    api::Explanation explanation = chain.explain(count, true);
    explanation.subject = subject;
    add_notes(explanation, names, logs, chain);
    if (explanation.incomplete)
      explanation.notes.push_back(
          fmt::format("\"why/{}\" shows more links.", std::min(5 * count, api::Explain::kMostLinks)));
    return explanation;
  });
}

std::optional<api::Explanation> first_links(Session& session, const BreakpointHit& hit) {
  constexpr uint64_t kUnaskedInstructions = 300'000;
  constexpr size_t kUnaskedLinks = 5;
  Target& target = session.target();
  const bool is_memory = hit.finding && hit.finding->kind == api::CatchKind::kMemory;
  const bool is_arithmetic =
      hit.finding && hit.finding->kind == api::CatchKind::kNan && hit.finding->operands && !hit.finding->address;
  if (!(is_memory || is_arithmetic) || hit.thread != target.focus() || !hit.commands.empty() ||
      session.settings.history_budget == 0)
    return {};
  try {
    const std::shared_ptr<ThreadLogs> logs = ThreadLogs::of(target, hit.thread.block, kUnaskedInstructions);
    ValueNames names(target);
    ValueChain chain(target, *logs, names, hit.thread, threads_to_follow(*logs, hit.thread, kUnaskedInstructions / 2));
    add_next_operands(chain, target, is_memory);
    api::Explanation explanation = chain.explain(kUnaskedLinks, false);
    explanation.subject = fmt::format("Where {} from{}:", is_memory ? "the address comes" : "the operands come",
                                      explanation.incomplete ? " (\"why\" shows more)" : "");
    add_notes(explanation, names, *logs, chain);
    return explanation.links.empty() ? std::nullopt : std::optional(std::move(explanation));
  } catch (const std::exception&) {  // nobody has asked, so nobody is told
    return std::nullopt;
  }
}

}  // namespace warpstop::debugger
