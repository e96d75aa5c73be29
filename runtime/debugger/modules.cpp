#include "runtime/debugger/modules.h"

#include "support/error.h"

namespace warpstop::debugger {

const std::shared_ptr<const cubin::Cubin>& Module::cubin() {
  if (!cubin_) cubin_ = source_();
  if (!cubin_) throw Error("the module has no machine code");
  return cubin_;
}

const symbols::Symbols& Module::symbols() {
  if (!symbols_) symbols_ = std::make_unique<symbols::Symbols>(cubin(), sources_);
  return *symbols_;
}

std::shared_ptr<Module> ModuleTable::find(const cubin::Cubin& cubin) const {
  for (const auto& [id, module] : loaded) {
    if (module->is_known_as(cubin)) return module;
  }
  for (const auto& [id, module] : loaded) {
    if (module->cubin().get() == &cubin) return module;
  }
  return nullptr;
}

}  // namespace warpstop::debugger
