// `warpstop attach` with several processes: each command goes to the chosen ranks, and what they say is merged.

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "runtime/commands/events.h"
#include "runtime/commands/places.h"
#include "runtime/commands/text.h"
#include "support/text.h"
#include "support/words.h"
#include "tools/cli/ranks/rank_set.h"
#include "tools/cli/ranks/reach.h"
#include "tools/cli/target.h"

namespace warpstop::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using commands::Json;
using commands::Result;

/// Ranks that have not stopped by then may be waiting for those that have.
constexpr auto kPatienceForStops = 2s;
/// Counted from the latest answer, so only a rank that lags behind the others is given up.
constexpr auto kPatienceForAnswers = 5s;
/// How long an event at the prompt waits for its like.
constexpr auto kPatienceForEvents = 200ms;

/// What Enter stands for after a line that ends with this command.
std::string repetition(std::string_view line, const std::optional<commands::Table::Match>& match) {
  if (!match || match->command->repeat == commands::Repeat::kNo) return "";
  const bool same = match->command->repeat == commands::Repeat::kSame;
  return std::string(trim(line).substr(0, trim(line).size() - (same ? 0 : match->arguments.size())));
}

class RanksTarget final : public Target {
 public:
  RanksTarget(const Options& options, const Printer& printer) : Target(options, printer) {
    for (Reached& each : reach_processes(options.attach, printer)) {
      processes_[&add_peer(std::move(each.socket))] = {each.host, each.process};
    }
    wait_at_most(kPatienceForAnswers, [&] {
      return std::ranges::all_of(peers_, [](const Peer& peer) { return peer.greeting() || peer.closed(); });
    });
    number_ranks();
    chosen_ = all_;
    printer.notice(fmt::format("Attached to {}.", ranks_text(all_)));
    wait_at_most(kPatienceForAnswers, [&] {  // a stop comes right behind the greeting
      return std::ranges::all_of(
          ranks_, [](auto& rank) { return !rank.second->greeting()->stopped || is_at_rest(*rank.second); });
    });
    print_events();
    printer.notice(states());
  }

  Result execute(const std::string& line) override {
    try {
      in_command_ = true;
      Result result =
          in_list_.empty() ? interpret(trim(line).empty() ? std::exchange(repeat_, {}) : line) : send(in_list_, line);
      in_command_ = false;
      print_events();
      return result;
    } catch (const Error& error) {
      in_command_ = false;
      return failure({}, error.what());
    }
  }

  int finish() override {
    RankSet attached = living(all_);
    std::erase_if(attached, [&](unsigned rank) { return process_of(rank).left; });
    const Result result = send(attached, "detach");
    print_events();
    if (!attached.empty()) printer_.result("detach", {}, result);
    for (const unsigned rank : all_) {
      if (const int status = process_of(rank).status.value_or(0); status != 0) return status;
    }
    return lost_any_ ? 1 : 0;
  }

 private:
  struct Process {
    std::string host;
    pid_t id = 0;
    std::optional<unsigned> rank;  ///< none if it never answered
    std::string place;             ///< of its last stop
    std::optional<int> status;
    bool left = false;  ///< it has exited, gone, or been killed or detached
  };

  static bool is_at_rest(const Peer& peer) { return peer.held() || peer.ended(); }
  Process& process_of(unsigned rank) { return processes_.at(ranks_.at(rank)); }

  RankSet living(RankSet ranks) const {
    std::erase_if(ranks, [&](unsigned rank) { return ranks_.at(rank)->ended(); });
    return ranks;
  }

  void number_ranks() {
    std::vector<Peer*> answered;
    for (Peer& peer : peers_) {
      if (peer.greeting()) answered.push_back(&peer);
      if (peer.greeting() && peer.greeting()->rank) ranks_[*peer.greeting()->rank] = &peer;
      if (!peer.greeting())
        printer_.notice(fmt::format("Process {} does not answer, and is left out.", processes_[&peer].id));
    }
    if (answered.empty()) throw Error("no process of yours has the library loaded");
    if (ranks_.size() < answered.size()) {
      if (answered.size() > 1) printer_.notice("These processes have no distinct ranks, so they are numbered from 0.");
      ranks_.clear();
      for (Peer* peer : answered) ranks_.emplace(ranks_.size(), peer);
    }
    for (const auto& [rank, peer] : ranks_) processes_[peer].rank = *all_.insert(rank).first;
  }

  Result interpret(const std::string& line) {
    if (line.empty()) return success({});
    const auto match = find_command(line);
    repeat_ = repetition(line, match);
    if (match && match->command->name == "info ranks") return list_ranks();
    if (!match || match->command->name != "rank") return run_on(chosen_, line);

    std::string_view rest = match->arguments;
    const RankSet named = rest.empty() ? chosen_ : parse_ranks(take_word(rest), all_);
    if (!rest.empty()) {
      repeat_ = repetition(line, find_command(rest));
      return run_on(named, std::string(rest));
    }
    chosen_ = named;
    return {commands::make_output({{"chosen", chosen_}}, fmt::format("Commands go to {}.\n", ranks_text(chosen_))),
            "rank"};
  }

  Result run_on(const RankSet& named, const std::string& line) {
    const auto match = find_command(line);
    const RankSet ranks = living(named);
    if (match && match->command->name == "quit") return success("quit");
    if (ranks.empty() && !(match && match->command->name == "wait"))
      throw Error("Nothing is left of {}.", ranks_text(named));
    if (!match || match->command->flow != commands::Flow::kRuns || trim(line).ends_with('&')) return send(ranks, line);

    // In the background, because a debugger takes only so many requests that it has not answered.
    RankSet accepted;
    Result result = send(ranks, line + " &", &accepted);
    const bool in_time = await_stops(accepted, /*for_all=*/match->command->name == "wait");
    if (!in_time) result.error = kStillRunning;
    Json data = ranks_data();
    return {commands::make_output(std::move(data), result.coloured + states() + '\n'),
            std::string(match->command->name), result.error};
  }

  Result send(RankSet ranks, const std::string& line, RankSet* accepted = nullptr) {
    ranks = living(std::move(ranks));
    const auto answers = std::make_shared<std::map<unsigned, Result>>();
    for (const unsigned rank : ranks) {
      const auto take = [this, rank, line, wanted = std::weak_ptr(answers)](const Result& result) {
        last_breakpoint_ = std::max(last_breakpoint_, new_breakpoint(result).value_or(0));
        process_of(rank).left |= result.ok() && (result.command == "kill" || result.command == "detach");
        if (wanted.expired()) return printer_.result(line, {}, merge_results({{rank, result}}));
        wanted.lock()->emplace(rank, result);
        deadline_ = Clock::now() + kPatienceForAnswers;
      };
      ranks_[rank]->submit(line, take, last_breakpoint_ + 1);
    }
    wait_at_most(std::nullopt, [&] {
      return std::ranges::all_of(ranks,
                                 [&](unsigned rank) { return answers->contains(rank) || ranks_[rank]->closed(); });
    });
    for (const unsigned rank : ranks) {
      answers->try_emplace(rank, failure({}, ranks_[rank]->closed() ? "The program has ended." : "No answer yet."));
      if (accepted != nullptr && answers->at(rank).ok()) accepted->insert(rank);
    }
    Result merged = merge_results(*answers);
    in_list_ = merged.more ? ranks : RankSet();
    return merged;
  }

  /// Waits until the ranks are at rest or, unless it is `for_all`, until the others have had time to follow a stop.
  bool await_stops(const RankSet& ranks, bool for_all) {
    ptrdiff_t stopped = 0;
    return wait_at_most(std::nullopt, [&] {
      const ptrdiff_t now = std::ranges::count_if(ranks, [&](unsigned rank) { return ranks_[rank]->held(); });
      if (std::exchange(stopped, now) < now && !for_all) deadline_ = Clock::now() + kPatienceForStops;
      return std::ranges::all_of(ranks, [&](unsigned rank) { return is_at_rest(*ranks_[rank]); });
    });
  }

  /// Like wait_until(), but it also ends at `deadline_`, which may be set meanwhile.
  bool wait_at_most(std::optional<Clock::duration> patience, const std::function<bool()>& done) {
    deadline_ = patience ? Clock::now() + *patience : kNever;
    const bool in_time = wait_until([&] { return done() || Clock::now() >= deadline_; });
    deadline_ = kNever;
    return in_time;
  }

  std::string state_of(unsigned rank) {
    const Peer& peer = *ranks_[rank];
    const Process& process = process_of(rank);
    if (process.status.value_or(0) != 0) return fmt::format("exited with code {}", *process.status);
    if (peer.ended()) return process.status ? "exited" : "gone";
    return peer.held() ? "at " + process.place : "running";
  }

  std::string states() {
    std::map<unsigned, std::string> states;
    for (const unsigned rank : all_) states[rank] = state_of(rank);
    return states_text(states);
  }

  Json ranks_data() {
    Json list = Json::array();
    for (const auto& [rank, peer] : ranks_) {
      const Process& process = process_of(rank);
      const char* state = peer->held() ? "stopped" : !peer->ended() ? "running" : process.status ? "exited" : "gone";
      list.push_back({{"rank", rank}, {"pid", process.id}, {"state", state}, {"chosen", chosen_.contains(rank)}});
      if (!process.host.empty()) list.back()["host"] = process.host;
      if (peer->held()) list.back()["where"] = process.place;
      if (process.status) list.back()["status"] = *process.status;
    }
    return {{"ranks", std::move(list)}};
  }

  Result list_ranks() {
    std::vector<std::vector<std::string>> rows{{"", "Rank", "Process", "State"}};
    for (const unsigned rank : all_) {
      const Process& process = process_of(rank);
      rows.push_back({chosen_.contains(rank) ? "*" : "", std::to_string(rank),
                      fmt::format("{}{}{}", process.host, process.host.empty() ? "" : ":", process.id),
                      state_of(rank)});
    }
    return {commands::make_output(ranks_data(), commands::columns(rows)), "info ranks"};
  }

  Peer& current() override {
    const auto stopped = std::ranges::find_if(chosen_, [&](unsigned rank) { return ranks_[rank]->held(); });
    return *ranks_[stopped == chosen_.end() ? *chosen_.begin() : *stopped];
  }

  void interrupt(const std::shared_ptr<bool>&) override {
    // Even to a rank that is stopped, which may be writing a snapshot.
    for (const unsigned rank : living(chosen_)) ranks_[rank]->submit("interrupt &");
    deadline_ = Clock::now() + kPatienceForStops;
  }

  void on_event(Peer& peer, const commands::Event& event) override {
    if (event.kind == "numbered") {
      last_breakpoint_ = std::max(last_breakpoint_, event.data->value("number", 0U));
      return;
    }
    Process& process = processes_.at(&peer);
    if (event.kind == "stopped") {
      const Json place = event.data->value("place", Json{{"pc", "an unknown place"}});
      process.place = place.contains("line") ? commands::without_styles(commands::line_text(place))
                                             : printable(place.value("pc", ""));
    }
    if (event.kind == "exited") {
      process.status = event.data->value("status", 0);
      process.left = true;
    }
    if (events_.empty()) first_event_ = Clock::now();
    events_.emplace_back(&peer, event);
  }

  Clock::time_point time_to_print() const {
    if (events_.empty() || ranks_.empty()) return kNever;
    return first_event_ + (in_command_ ? Clock::duration(kPatienceForStops) : kPatienceForEvents);
  }

  int longest_wait() const override {
    const Clock::time_point until = std::min(deadline_, time_to_print());
    if (until == kNever) return -1;
    return static_cast<int>(std::max(0ms, std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now())).count());
  }

  void after_wait() override {
    for (const auto& [rank, peer] : ranks_) {
      if (!peer->closed() || std::exchange(process_of(rank).left, true)) continue;
      lost_any_ = true;
      on_event(*peer, commands::notice_event("The process has gone."));
    }
    if (Clock::now() >= time_to_print()) print_events();
  }

  void print_events() {
    std::vector<std::pair<unsigned, commands::Event>> events;
    for (auto& [peer, event] : std::exchange(events_, {})) {
      if (const auto rank = processes_.at(peer).rank) events.emplace_back(*rank, std::move(event));
    }
    for (const commands::Event& event : merge_events(events)) printer_.event(event);
  }

  static constexpr Clock::time_point kNever = Clock::time_point::max();

  std::map<const Peer*, Process> processes_;
  std::map<unsigned, Peer*> ranks_;
  RankSet all_, chosen_;
  RankSet in_list_;  ///< those that take the lines of `commands`
  std::string repeat_;
  uint32_t last_breakpoint_ = 0;  ///< in any rank, so that a number means one breakpoint in all
  std::vector<std::pair<const Peer*, commands::Event>> events_;  ///< waiting for their like
  Clock::time_point first_event_, deadline_ = kNever;
  bool in_command_ = false, lost_any_ = false;
};

}  // namespace

std::unique_ptr<Target> open_ranks(const Options& options, const Printer& printer) {
  return std::make_unique<RanksTarget>(options, printer);
}

}  // namespace warpstop::cli
