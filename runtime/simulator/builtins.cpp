#include "runtime/simulator/builtins.h"

#include <algorithm>
#include <cstdio>

#include "runtime/simulator/warp.h"
#include "support/text.h"

namespace warpstop::simulator {
namespace {

constexpr int kLongestConversion = 1 << 16;
// The calling convention.
constexpr uint32_t kFirstArgument = 4, kReturnAddress = 20;

DoubleWords read_pair(const Warp& warp, uint32_t first) {
  return warp.read(
      WideSource{{.file = File::kRegister, .index = first}, {.file = File::kRegister, .index = first + 1}});
}

/// One thread's view of a call.
struct Caller {
  Warp& warp;
  unsigned lane;

  uint64_t argument(unsigned number) const { return read_pair(warp, kFirstArgument + 2 * number)[lane]; }
  Machine& machine() const { return warp.environment().machine; }

  template <typename T>
  T load(Address address) const {
    T value;
    std::memcpy(&value, warp.locate(Space::kGeneric, lane, address, sizeof value, "load"), sizeof value);
    return value;
  }
  std::string string(Address address) const {
    std::string text;
    while (const char next = load<char>(address++)) text += next;
    return text;
  }
};

/// Formats as the driver does: arguments lie in a buffer, each at its natural alignment.
class Printer {
 public:
  Printer(const Caller& caller, Address arguments) : caller_(caller), next_(arguments) {}

  std::string format(std::string_view pattern) {
    std::string text;
    for (size_t start = 0; (start = pattern.find('%')) != std::string_view::npos;) {
      const size_t end = pattern.find_first_not_of("-+ #0123456789.*hl", start + 1);
      if (end == std::string_view::npos) break;
      text += pattern.substr(0, start);
      text += convert(pattern.substr(start, end - start), pattern[end]);
      pattern.remove_prefix(end + 1);
    }
    return text.append(pattern);
  }
  unsigned arguments_used() const { return used_; }

 private:
  template <typename T>
  T take() {
    next_ = round_up(next_, sizeof(T)) + sizeof(T);
    ++used_;
    return caller_.load<T>(next_ - sizeof(T));
  }

  template <typename T>
  std::string print(const std::string& conversion, T value) const {
    const int size = std::snprintf(nullptr, 0, conversion.c_str(), value);
    if (size < 0 || size > kLongestConversion) throw LaneError(caller_.lane, "printf cannot format {}", conversion);
    std::string text(size, '\0');
    std::snprintf(text.data(), text.size() + 1, conversion.c_str(), value);
    return text;
  }

  std::string convert(std::string_view flags, char type) {
    const auto is_one_of = [type](std::string_view types) { return types.find(type) != std::string_view::npos; };
    std::string plain;  // without the size, which this host may spell differently
    for (const char flag : flags) {
      if (flag == '*') {
        plain += std::to_string(take<int32_t>());
      } else if (flag != 'l' && (flag != 'h' || is_one_of("diouxX"))) {
        plain += flag;
      }
    }
    if (is_one_of("diouxX") && flags.ends_with('l')) return print(plain + "ll" + type, take<long long>());
    if (is_one_of("diouxXc")) return print(plain + type, take<int32_t>());
    if (is_one_of("aAeEfFgG")) return print(plain + type, take<double>());
    if (type == 'p') return print(plain + type, reinterpret_cast<void*>(take<Address>()));
    if (type != 's') return type == '%' ? "%" : std::string(flags) + type;
    const auto address = take<Address>();
    return print(plain + type, (address == 0 ? "(null)" : caller_.string(address)).c_str());
  }

  const Caller& caller_;
  Address next_;
  unsigned used_ = 0;
};

uint64_t builtin_vprintf(const Caller& caller) {
  if (caller.argument(0) == 0) return ~uint64_t{0};
  Printer printer(caller, caller.argument(1));
  const std::string text = printer.format(caller.string(caller.argument(0)));
  if (const auto& print = caller.machine().options.print) {
    print(text);
  } else {
    fmt::print("{}", text);
    std::fflush(stdout);
  }
  return printer.arguments_used();
}

uint64_t builtin_malloc(const Caller& caller) {
  GlobalMemory& memory = caller.machine().memory;
  const uint64_t size = caller.argument(0);
  const uint64_t heap = caller.machine().heap_size, used = memory.used_by(GlobalMemory::Owner::kHeap);
  return size > heap - std::min(heap, used) ? 0 : memory.allocate(size, GlobalMemory::Owner::kHeap);
}

uint64_t builtin_free(const Caller& caller) {
  const Address start = caller.argument(0);
  if (start != 0 && !caller.machine().memory.release(start, GlobalMemory::Owner::kHeap)) {
    throw LaneError(caller.lane, "free of {:#x}, which malloc did not return", start);
  }
  return 0;
}

uint64_t builtin_assertfail(const Caller& caller) {
  throw LaneError(caller.lane, "assertion `{}` failed ({}:{})", printable(caller.string(caller.argument(0))),
                  printable(caller.string(caller.argument(1))), static_cast<uint32_t>(caller.argument(2)))
      .caused_by(Cause::kAssertion);
}

uint64_t builtin_set_conditional(const Caller& caller) {
  const auto condition = caller.machine().graph_conditions.find(caller.argument(0));
  if (condition == caller.machine().graph_conditions.end()) {
    throw LaneError(caller.lane, "cudaGraphSetConditional with {:#x}, which is no handle", caller.argument(0));
  }
  condition->second = caller.argument(1);
  return 0;
}

uint64_t builtin_missing(const Caller& caller) {
  throw LaneError(caller.lane, "call to a function from outside the cubin, which the simulator cannot provide");
}

struct Builtin {
  std::string_view name;
  uint64_t (*run)(const Caller&);
};
constexpr Builtin kBuiltins[] = {{"vprintf", builtin_vprintf},
                                 {"malloc", builtin_malloc},
                                 {"free", builtin_free},
                                 {"__assertfail", builtin_assertfail},
                                 {"cudaGraphSetConditional", builtin_set_conditional},
                                 {"a missing function", builtin_missing}};

}  // namespace

Address builtin_address(std::string_view name) {
  const Builtin* found = std::ranges::find(std::begin(kBuiltins), std::end(kBuiltins) - 1, name, &Builtin::name);
  return kBuiltinCode + (found - kBuiltins) * kInstructionSize;
}

void call_builtin(Warp& warp, Address address) {
  const uint64_t index = (address - kBuiltinCode) / kInstructionSize;
  if (index >= std::size(kBuiltins) || address % kInstructionSize != 0) {
    throw Error("jump to {:#x}, where there is no code", address);
  }
  if (warp.usable_registers() < kReturnAddress + 2) {
    throw Error("the kernel declares too few registers to call {}", kBuiltins[index].name);
  }
  // Lanes that have come from another call stay here, for a turn of their own.
  const DoubleWords callers = read_pair(warp, kReturnAddress);
  const Address caller = callers[first_lane(warp.executing())];
  const LaneMask lanes = warp.executing() & lanes_where([&](unsigned lane) { return callers[lane] == caller; });
  DoubleWords results = read_pair(warp, kFirstArgument);
  for (const unsigned lane : EachLane{lanes}) results[lane] = kBuiltins[index].run({warp, lane});
  warp.write(Destination{File::kRegister, kFirstArgument}, results);
  warp.flow().jump(lanes, caller);
}

}  // namespace warpstop::simulator
