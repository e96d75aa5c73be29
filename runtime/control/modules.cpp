#include "runtime/control/modules.h"

#include "support/error.h"

namespace warpstop::control {

const std::shared_ptr<const cubin::Cubin>& Module::cubin() {
  if (!cubin_) cubin_ = source_();
  if (!cubin_) throw Error("the module has no machine code");
  return cubin_;
}

const symbols::Symbols& Module::symbols() {
  if (!symbols_) symbols_ = std::make_unique<symbols::Symbols>(cubin(), sources_);
  return *symbols_;
}

}  // namespace warpstop::control
