#include "runtime/debugger/catching/check.h"
#include "runtime/debugger/catching/thread_access.h"
#include "runtime/expression/format.h"

namespace warpstop::debugger {
namespace {

class AssertCheck : public Check {
 public:
  explicit AssertCheck(Target& target) : target_(target) {
    auto found = rewrite::find_trap_instructions(target.code());
    sites = std::move(found.sites);
    unchecked = std::move(found.unchecked);
    std::ranges::move(rewrite::find_driver_calls(target.code(), "__assertfail"), std::back_inserter(sites));
  }

  Finding describe(size_t site, ThreadId thread, expression::Spaces& spaces) override {
    const rewrite::KernelCode code = target_.code();
    const uint32_t offset = sites[site].offset;
    Finding finding{{api::CatchKind::kAssert}};
    if (!sass::is_trap(code.at(offset))) {
      uint64_t size = 0;
      const uint64_t text = register_pair(target_.stop(), thread, sass::kFirstArgument);
      const expression::Format format{.most_elements = 1000, .spaces = &spaces, .thread = thread};
      finding.message = fmt::format("Assertion {} failed.",
                                    expression::format_string(expression::Space::kGeneric, text, format, size));
    } else if (sass::ends_stack_check(code.through(offset))) {
      finding.message = "The stack has overflowed.";
      finding.advice = "cudaDeviceSetLimit(cudaLimitStackSize, BYTES) gives each thread more.";
    } else {
      finding.message = "The kernel called __trap() or __brkpt().";
    }
    return finding;
  }

 private:
  Target& target_;
};

}  // namespace

std::unique_ptr<Check> make_assert_check(Target& target) { return std::make_unique<AssertCheck>(target); }

}  // namespace warpstop::debugger
