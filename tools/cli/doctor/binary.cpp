// What `warpstop doctor` says of a file.

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "instrumentation/sass/architecture.h"
#include "runtime/preempt/self_test.h"
#include "runtime/symbols/names.h"
#include "runtime/symbols/symbols.h"
#include "support/child_process.h"
#include "support/files.h"
#include "support/toolkit.h"
#include "tools/cli/doctor/doctor.h"

namespace warpstop::cli::doctor {
namespace {

namespace fs = std::filesystem;
using symbols::DebugLevel;

struct DeviceCode {
  std::map<std::pair<unsigned, DebugLevel>, std::set<std::string>> kernels;  ///< symbols, by architecture and level
  std::set<unsigned> ptx;                                                    ///< its architectures

  void add(const fs::path& file) {
    const auto cubin = cubin::Cubin::parse(read_file(file));
    const DebugLevel level = symbols::Symbols(cubin).level();
    for (const cubin::Symbol* kernel : cubin->kernel_symbols()) kernels[{cubin->sm(), level}].emplace(kernel->name);
  }

  bool runs_on(unsigned sm) const {
    return (!ptx.empty() && *ptx.begin() <= sm) ||
           std::ranges::any_of(kernels, [&](const auto& entry) { return preempt::card_runs(sm, entry.first.first); });
  }
};

/// cuobjdump extracts into the current folder only, so this is it for a while.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = fs::temp_directory_path() / "warpstop-doctor-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw Error("cannot make {}: {}", name, std::strerror(errno));
    fs::current_path(path_ = fs::absolute(name));
  }
  ~ScratchFolder() {
    std::error_code ignored;
    fs::current_path(before_, ignored);
    fs::remove_all(path_, ignored);
  }

 private:
  fs::path before_ = fs::current_path(), path_;
};

bool is_cubin(const fs::path& file) {
  Elf64_Ehdr header{};
  std::ifstream stream(file, std::ios::binary);
  if (!stream || !is_regular_file(file)) throw Error("{}", stream ? "it is not a file" : std::strerror(errno));
  stream.read(reinterpret_cast<char*>(&header), sizeof header);
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_CUDA;
}

DeviceCode read_device_code(const fs::path& file) {
  DeviceCode code;
  if (is_cubin(file)) {
    code.add(file);
    return code;
  }
  const fs::path tool = find_tool("cuobjdump"), whole_path = fs::absolute(file);
  if (tool.empty()) throw Error("looking into it needs cuobjdump, from the CUDA toolkit");
  const ScratchFolder scratch;
  run_child({.command = {tool, "--extract-elf", "all", whole_path}});
  for (const fs::directory_entry& extracted : fs::directory_iterator(".")) code.add(extracted);
  std::istringstream listing(run_child({.command = {tool, "--list-ptx", whole_path}}).text);
  for (std::string line; std::getline(listing, line);) {
    const size_t mark = line.rfind(".sm_");
    if (line.starts_with("PTX file") && mark != line.npos) code.ptx.insert(std::stoul(line.substr(mark + 4)));
  }
  return code;
}

std::string kernel_list(const std::set<std::string>& kernels) {
  constexpr size_t kMostNamed = 8;
  std::string list = counted(kernels.size(), "kernel") + ":";
  size_t named = 0;
  for (const std::string& symbol : kernels) {
    if (named == kMostNamed) return fmt::format("{} and {} more", list, kernels.size() - named);
    list += (named++ == 0 ? " " : ", ") + symbols::FunctionName::of(symbol).qualified;
  }
  return list;
}

void report_kernels(unsigned sm, DebugLevel level, const std::set<std::string>& kernels, Findings& findings) {
  const std::string check = fmt::format("sm_{}", sm), list = kernel_list(kernels);
  if (sass::find_architecture(sm) == nullptr) {
    findings.note(check, "not supported; " + list,
                  "Build with -arch=sm_75 or later, to debug on such a GPU or in the simulator.");
  } else if (level == DebugLevel::kFull) {
    findings.ok(check, "lines and variables (-G); " + list);
  } else if (level == DebugLevel::kLines) {
    findings.note(check, "lines (-lineinfo); " + list,
                  "For local variables too, build with -G, which turns optimization off.");
  } else {
    findings.note(check, "no debug information; " + list,
                  "For source lines add -lineinfo, which leaves the code as it is. For local variables add -G.");
  }
}

}  // namespace

void check_binary(const fs::path& file, std::span<const Card> cards, Findings& findings) {
  findings.about(file);
  DeviceCode code;
  try {
    code = read_device_code(file);
  } catch (const std::exception& error) {
    return findings.problem("device code", error.what(),
                            "Name a program, library, object or cubin, with the CUDA toolkit on the PATH.");
  }
  if (code.kernels.empty() && code.ptx.empty()) {
    return findings.note(
        "device code", "none",
        "Its kernels may be in a library, or be compiled as it runs. `warpstop --summary --batch --args` lists them.");
  }
  for (const auto& [kind, kernels] : code.kernels) report_kernels(kind.first, kind.second, kernels, findings);
  for (const unsigned sm : code.ptx)
    findings.ok(fmt::format("compute_{}", sm), "PTX, which the driver compiles for this and later GPUs");
  for (const Card& card : cards) {
    const unsigned sm = card.description.sm;
    if (code.runs_on(sm)) continue;
    findings.problem(fmt::format("GPU {}", card.description.ordinal.value()),
                     fmt::format("none of this code runs on sm_{}", sm), fmt::format("Build with -arch=sm_{}.", sm));
  }
}

}  // namespace warpstop::cli::doctor
