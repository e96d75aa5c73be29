#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/debugger/host.h"
#include "runtime/symbols/sources.h"
#include "runtime/symbols/symbols.h"

namespace warpstop::debugger {

/// A module of the program. Nothing of it is parsed until it is asked for.
class Module {
 public:
  Module(ModuleId id, CubinSource source, std::shared_ptr<symbols::Sources> sources)
      : id_(id), source_(std::move(source)), sources_(std::move(sources)) {}

  ModuleId id() const { return id_; }
  /// Both throw an Error if the cubin cannot be had.
  const std::shared_ptr<const cubin::Cubin>& cubin();
  const symbols::Symbols& symbols();
  /// Whether this is its cubin, as far as is known without parsing anything.
  bool is_known_as(const cubin::Cubin& cubin) const { return cubin_.get() == &cubin; }

  /// The code sections that a kernel can reach, once a launch of it has shown them.
  std::map<std::string, std::vector<uint32_t>, std::less<>> reach;

 private:
  ModuleId id_;
  CubinSource source_;
  std::shared_ptr<symbols::Sources> sources_;
  std::shared_ptr<const cubin::Cubin> cubin_;
  std::unique_ptr<symbols::Symbols> symbols_;
};

/// The modules that are loaded. A launch keeps its own alive.
struct ModuleTable {
  std::map<ModuleId, std::shared_ptr<Module>> loaded;
  std::shared_ptr<symbols::Sources> sources = std::make_shared<symbols::Sources>();

  /// The one whose source gives this very object; null if there is none.
  std::shared_ptr<Module> find(const cubin::Cubin& cubin) const;
};

}  // namespace warpstop::debugger
