#pragma once

#include <memory>

#include "runtime/commands/console.h"
#include "runtime/commands/parse/block.h"

namespace warpstop::commands {

/// Calls of users' commands, blocks and sourced files that are under way, all counted together.
constexpr size_t kDeepestNesting = 1024;
constexpr size_t kDeepestSource = 32;

/// What one line of a client leaves for its next ones.
struct DialogueState {
  std::shared_ptr<api::Definitions> defined = std::make_shared<api::Definitions>();
  std::optional<ScriptLine> repeat;                  ///< what Enter stands for
  uint32_t first_of_rbreak = 0, last_of_rbreak = 0;  ///< the breakpoints of the latest `rbreak`
};

/// Runs one clause that a client has given, or one breakpoint's commands.
///
/// With several ranks each goes its own way, as the lanes of a warp do: a condition parts them, and the lines under it
/// go only to those that it holds for.
class Interpreter {
 public:
  Interpreter(DialogueState& state, Console& console) : state_(state), console_(console) {}

  /// Both end at the first line that fails or quits, and give its result.
  api::Output run(const Clause& clause);
  api::Output run_list(const std::vector<std::string>& lines);

 private:
  using Clauses = std::vector<Clause>;

  /// What the lines of a block have in common.
  struct Context {
    const std::vector<std::string>* arguments = nullptr;  ///< inside a user's command
    std::set<unsigned>* continuing = nullptr;             ///< inside a loop: the ranks that have met `loop_continue`
  };
  struct Parted {
    std::set<unsigned> holds, fails;
  };

  api::Output guarded(const std::function<void()>& work);

  // These give the ranks that go on to the next line.
  RankChoice run_all(const Clauses& clauses, RankChoice ranks, const Context& context);
  RankChoice run_clause(const Clause& clause, const RankChoice& ranks, const Context& context);
  RankChoice run_block(const Clause& clause, std::string_view line, const RankChoice& ranks, const Context& context);
  RankChoice run_line(const ScriptLine& line, const RankChoice& ranks, const Context& context);

  void run_loop(const Clause& loop, std::string_view condition, RankChoice ranks, Context context);
  Parted test(std::string_view condition, const RankChoice& ranks);
  void set_commands(const Clause& block, std::string numbers, const RankChoice& ranks, const Context& context);
  void define(const Clause& block, const std::string& name);

  void run_statement(Statement statement, const Context& context);
  void call(const api::DefineCommand& command, std::string_view arguments, const RankChoice& ranks);
  void source(std::string_view file, const RankChoice& ranks);
  void evaluate_line(const std::string& format, const RankChoice& ranks, const Context& context);
  void break_on_matches(const Statement& statement, const RankChoice& ranks);
  uint32_t last_breakpoint(const RankChoice& ranks);
  std::string number_text(std::string_view expression, const RankChoice& ranks);
  /// Replaces each `$name` in the first `count` words by its value.
  std::string with_numbers(std::string_view arguments, size_t count, const RankChoice& ranks);

  /// Each rank's result. Throws the first Failure.
  template <typename Request>
  std::map<unsigned, typename Request::Result> ask(const Request& request, const RankChoice& ranks);
  void perform(Statement statement);
  void deliver(api::Output output);
  /// Goes one level deeper until its result is destroyed.
  auto descend();
  void check_interrupt();

  DialogueState& state_;
  Console& console_;
  std::map<std::string, std::shared_ptr<const Clauses>, std::less<>> parsed_;  ///< users' commands
  api::Output result_;
  std::string origin_;  ///< of the line in hand
  size_t depth_ = 0, sources_ = 0;
};

}  // namespace warpstop::commands
