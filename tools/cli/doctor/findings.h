#pragma once

#include <string>

#include "tools/cli/output/printer.h"

namespace warpstop::cli::doctor {

/// Prints what the checks find, each as it is found: should one hang, the user sees how far they came.
class Findings {
 public:
  explicit Findings(const Printer& printer) : printer_(printer) {}

  /// What the next findings are about: "Machine", "GPU 0" or a file.
  void about(std::string subject);
  void ok(const std::string& check, const std::string& state) { add("ok", check, state, {}); }
  /// Debugging works, but the user should know.
  void note(const std::string& check, const std::string& state, const std::string& remedy = {});
  /// Debugging does not work until this is mended.
  void problem(const std::string& check, const std::string& state, const std::string& remedy);

  /// Prints the last line, and gives the exit status.
  int conclude() const;

 private:
  void add(std::string_view level, const std::string& check, const std::string& state, const std::string& remedy);

  const Printer& printer_;
  std::string subject_, heading_;
  unsigned notes_ = 0, problems_ = 0;
};

}  // namespace warpstop::cli::doctor
