#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/symbols/symbols.h"

namespace warpstop::control {

/// A place in the code as a user names it, in whatever module has it.
struct Location {
  enum class Kind : uint8_t {
    kFunction,  ///< the start of the body of `name`
    kOffset,    ///< `number` bytes into the function `name`
    kLine,      ///< line `number` of the file `name`, which is empty if only a number was typed
  };
  Kind kind = Kind::kFunction;
  std::string name;
  uint32_t number = 0;

  /// `function`, `function+0xOFFSET` (with or without gdb's `*`), `file:line` or `line`. Names may be in quotes.
  /// Throws an Error for anything else.
  static Location parse(std::string_view text);
  std::string text() const;
};

/// What a module has for a location.
struct Resolution {
  std::vector<symbols::Site> sites;
  std::optional<uint32_t> moved_to_line;  ///< the line has no code, so the sites are those of this later one
};
Resolution resolve(const Location& location, const symbols::Symbols& symbols);

/// Why a module has no site for a location, and what it has instead.
struct Miss {
  std::string reason;  ///< a sentence; empty if the module has nothing to do with the location
  std::vector<std::string> near;
};
Miss explain_miss(const Location& location, const symbols::Symbols& symbols);

}  // namespace warpstop::control
