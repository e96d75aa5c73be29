#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "runtime/agent/configuration.h"
#include "support/exceptions.h"
#include "tools/cli/checks/differences.h"
#include "tools/cli/connections/debuggee.h"
#include "tools/cli/control.h"
#include "tools/cli/dap/adapter.h"
#include "tools/cli/doctor/doctor.h"
#include "tools/cli/findings/check.h"
#include "tools/cli/launchers/signals.h"
#include "tools/cli/prompt.h"
#include "tools/cli/ranks/reach.h"

namespace warpstop::cli {
namespace {

/// Runs the user's lines on a debuggee, and prints their results.
class Conversation {
 public:
  Conversation(Debuggee& debuggee, const Printer& printer) : debuggee_(debuggee), printer_(printer) {}

  /// As in gdb, an error ends that file, and does not change the exit status.
  void run_init_file() {
    const char* home = std::getenv("HOME");
    if (std::error_code ignored;
        home == nullptr || *home != '/' || !std::filesystem::exists(fmt::format("{}/.warpstopinit", home), ignored))
      return;
    const commands::ScriptLine line{.text = "~/.warpstopinit", .command = "source"};
    const Result result = debuggee_.execute(line);
    if (!result.ok()) printer_.result(line.shown(), {}, result);
  }

  void run(const commands::ScriptLine& line) {
    command_ = continues_ ? command_ + "\n" + line.text : line.shown();
    if (!continues_) origin_ = line.origin;
    const Result result = debuggee_.execute(line);
    printer_.result(command_, origin_, result);
    continues_ = result.more;
    failed_ |= !result.ok();
  }

  void run(const commands::Script& script, bool echo) {
    for (const commands::ScriptLine& line : script) {
      if (debuggee_.quitting()) return;
      if (echo) printer_.echo(fmt::format("{}{}\n", prompt_text(continues_), line.shown()));
      run(line);
    }
  }

  void run(Prompt& prompt) {
    while (!debuggee_.quitting()) {
      const auto line = prompt.read(continues_);
      if (!line || debuggee_.quitting()) return;
      continues_ = debuggee_.dialogue().in_block();  // Ctrl-C drops a block
      if (!line->empty() || !continues_) run(commands::ScriptLine{*line});
    }
  }

  /// A block that lacks its `end` has swallowed the commands after it.
  void close() {
    const std::string block(debuggee_.dialogue().open_block());
    if (!debuggee_.drop_block()) return;
    printer_.result(command_, origin_, {{failure(api::ErrorKind::kSyntax, commands::kListHasNoEnd), block}});
    failed_ = true;
  }

  bool failed() const { return failed_; }

 private:
  Debuggee& debuggee_;
  const Printer& printer_;
  std::string command_, origin_;  ///< of a whole block
  bool continues_ = false, failed_ = false;
};

/// The commands that the environment gives, and then those of the command line.
commands::Script first_commands(const Options& options, const Printer& printer) {
  const agent::Configuration configuration = agent::read_configuration();
  for (const std::string& problem : configuration.problems) fmt::print(stderr, "warpstop: {}\n", problem);
  if (options.mode == Options::Mode::kAttach || options.mode == Options::Mode::kRanks) {
    return options.commands;  // those programs read their own environment
  }

  if (!configuration.only_waits()) printer.notice("WARPSTOP_ON_STOP has no effect while the CLI is connected.");
  commands::Script script = configuration.startup;
  script.insert(script.end(), options.commands.begin(), options.commands.end());
  const auto only_observes = [](const commands::ScriptLine& line) {
    return line.origin == "WARPSTOP_SUMMARY" || line.origin == "WARPSTOP_CATCH";
  };
  if (options.verify || (options.batch && std::ranges::all_of(script, only_observes)))
    script.push_back({.command = "run"});
  return script;
}

int conclude_verification(const Verdicts& verdicts, bool run_failed, const Printer& printer) {
  printer.report("summary", verdicts, verdicts.text());
  if (verdicts.different > 0) return kFailed;
  return verdicts.same == 0 || run_failed ? kInconclusive : 0;
}

int conclude_batch(const BatchStatus& batch, int programs_status, bool command_failed) {
  const std::string gap = batch.gap();
  if (!gap.empty()) std::fprintf(stderr, "warpstop: not all that was asked for was debugged. %s\n", gap.c_str());
  if (command_failed) return kFailed;
  if (programs_status != 0) return programs_status;
  if (batch.saw_bug) return kFailed;
  return gap.empty() ? 0 : kInconclusive;
}

int debug(const Options& options, Printer& printer) {
  const commands::Script script = first_commands(options, printer);
  // Never destroyed: a kernel that cannot be stopped may keep its threads busy until the process ends.
  static Debuggee& debuggee = *open_debuggee(options, printer).release();
  if (options.verify) ask(debuggee.call, *options.verify);
  Conversation conversation(debuggee, printer);
  if (!options.control) debuggee.print_nested_output();
  // Checks and the Python module must give the same results for every user.
  if (!options.skips_init_file && !options.checks() && !options.control) conversation.run_init_file();
  if (options.summary) conversation.run(commands::ScriptLine{"on", "--summary", "set summary"});
  conversation.run(script, options.echo && !options.json);
  if (options.control) serve_control(*options.control, debuggee, printer);
  if (!options.batch && !options.control) conversation.run(*open_prompt(debuggee, printer, options.json));
  conversation.close();

  const std::optional<api::Output> quit = debuggee.quitting();
  const int status = debuggee.finish();
  if (options.verify) return conclude_verification(debuggee.verdicts(), status != 0 || conversation.failed(), printer);
  const int own = options.batch ? conclude_batch(debuggee.batch_status(), status, conversation.failed()) : 0;
  const auto* wanted = quit ? quit->as<api::ExitStatus>() : nullptr;
  return wanted != nullptr ? wanted->status : own;
}

int act(const Options& options, Printer& printer) {
  if (options.check) return check_for_bugs(options, printer);
  if (options.race) return find_races(options, printer);
  if (!options.builds.empty()) return compare_builds(options, printer);
  switch (options.mode) {
    case Options::Mode::kList: list_processes(options, printer); return 0;
    case Options::Mode::kBridge: serve_bridge(); return 0;
    case Options::Mode::kDap: dap::serve(); return 0;
    case Options::Mode::kDoctor: return doctor::examine(options.examined, printer);
    default: return debug(options, printer);
  }
}

void start_again(char** words, std::optional<int> control) {
  constexpr const char* kStarts = "_WARPSTOP_STARTS";
  const std::string starts = std::getenv(kStarts) != nullptr ? std::getenv(kStarts) : "";
  if (starts.size() == 4) return;
  setenv(kStarts, (starts + '+').c_str(), 1);
  if (control) fcntl(*control, F_SETFD, 0);
  execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), words);
}

/// A socket must not get the number of a standard stream that is closed. What takes its place can only be read, and a
/// program finds it closed again.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

/// A large allocation that fails is one command's error. With no room for a small one, not even that could be told.
void on_out_of_memory() {
  constexpr size_t kSmall = 64 << 10;
  if (void* volatile probe = std::malloc(kSmall)) {
    std::free(probe);
    throw std::bad_alloc();
  }
  std::fputs("warpstop: the host is out of memory\n", stderr);
  std::_Exit(kFailed);
}

void prepare_for_little_memory() {
  std::set_new_handler(on_out_of_memory);
  // Each thread's own arena would take 64 MiB of what `ulimit -v` allows.
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
}

[[noreturn]] void leave(int status, const std::optional<Options>& options) {
  if (const std::optional<std::string> error = Printer::output_error()) {
    std::fprintf(stderr, "warpstop: cannot write to standard output: %s\n", error->c_str());
    if (status == 0) status = options && options->checks() ? kInconclusive : kFailed;
  }
  std::fflush(nullptr);
  std::_Exit(status);  // without destructors, since detached threads may still use their objects
}

}  // namespace
}  // namespace warpstop::cli

int main(int count, char** words) {
  using namespace warpstop::cli;
  inherited_signals();
  reserve_standard_streams();
  prepare_for_little_memory();
  Printer printer(false);
  std::optional<Options> options;
  try {
    options = parse_options({words + 1, words + count});
    if (!options) leave(0, options);
    printer = options->control ? Printer(true, open_control(*options->control)) : Printer(options->json);
    options->start_again = [words, control = options->control] { start_again(words, control); };
    leave(act(*options, printer), options);
  } catch (const UsageError& error) {
    printer.failure(error.what());
    if (!options) std::fputs("Try `warpstop --help`.\n", stderr);
    leave(kBadUsage, options);
  } catch (const std::exception& error) {
    printer.failure(warpstop::message_of(error));
    leave(options && options->checks() ? kInconclusive : kFailed, options);
  }
}
