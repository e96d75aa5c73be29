#pragma once

#include "tools/cli/dap/places.h"

namespace warpstop::cli::dap {

/// The editor's breakpoints. Each request gives a whole group of them; those that have not changed are left alone, so
/// they keep their counts and their addresses.
class Breakpoints {
 public:
  Breakpoints(Debuggee& debuggee, Places& places) : debuggee_(debuggee), places_(places) {}

  // Requests.
  Json set_in_source(const Json& arguments);
  Json set_on_functions(const Json& arguments);
  Json set_on_instructions(const Json& arguments);
  Json set_on_data(const Json& arguments);
  Json set_catches(const Json& arguments);

  /// One of the editor's breakpoints as it is now; nothing for one that was set in another way.
  std::optional<Json> describe(uint32_t number);
  /// Forgets those of the editor's breakpoints that a command has deleted, and gives their numbers.
  std::vector<uint32_t> take_deleted();

 private:
  struct Wanted {
    std::string command;
    std::string hits;  ///< the number of the first hit that stops; may be empty

    bool operator==(const Wanted&) const = default;
  };
  struct Set {
    std::string group;
    Wanted wanted;
  };
  Json replace(const std::string& group, const Json& requests,
               const std::function<std::string(const Json&)>& command_for);
  uint32_t add(const std::string& group, const Wanted& wanted);

  Debuggee& debuggee_;
  Places& places_;
  std::map<uint32_t, Set> set_;
};

}  // namespace warpstop::cli::dap
