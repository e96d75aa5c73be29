#include "runtime/simulator/machine.h"

#include <chrono>

#include "runtime/simulator/program.h"

namespace warpstop::simulator {

std::shared_ptr<Code> Machine::code_at(Address pc) const {
  const auto after = code.upper_bound(pc);
  return after != code.begin() && std::prev(after)->second->holds(pc) ? std::prev(after)->second : nullptr;
}

uint64_t Machine::global_timer() const {
  using namespace std::chrono;
  return options.real_time ? duration_cast<nanoseconds>(steady_clock::now().time_since_epoch()).count() : executed;
}

}  // namespace warpstop::simulator
