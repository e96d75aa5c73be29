// Several launches at once, and `verify` of a program's launches, on simulated devices.

#include <doctest/doctest.h>

#include "tests/unit/debugger/service_fixture.h"

namespace warpstop::commands {
namespace {

/// A simulated device that has a GPU's number, and can be made to fail.
class NumberedDevice : public device::Device {
 public:
  explicit NumberedDevice(int ordinal) : ordinal_(ordinal) {}

  std::atomic<bool> short_of_memory = false, program_failed = false;

  Description describe() override {
    Description description = inner_->describe();
    description.ordinal = ordinal_;
    return description;
  }
  void read(device::Address from, std::span<std::byte> to) override {
    if (short_of_memory && has_run_) throw std::bad_alloc();
    inner_->read(from, to);
  }
  bool finished() override { return has_run_ = inner_->finished(); }
  void fail_program() override { program_failed = true; }

  void write(device::Address to, ByteView from) override { inner_->write(to, from); }
  device::Address allocate(uint64_t size) override { return inner_->allocate(size); }
  void release(device::Address start) override { inner_->release(start); }
  void fill(device::Range range, uint8_t value) override { inner_->fill(range, value); }
  std::vector<device::Range> allocations() override { return inner_->allocations(); }
  uint32_t stack_limit() override { return inner_->stack_limit(); }
  std::shared_ptr<device::Module> load(std::shared_ptr<const cubin::Cubin> cubin) override {
    return inner_->load(std::move(cubin));
  }

 private:
  std::shared_ptr<device::Device> inner_ = simulator::open();
  int ordinal_;
  bool has_run_ = false;
};

bool holds(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

/// `straight` is stopped on two devices, and the first has the focus.
struct TwoStops : ServiceFixture {
  TwoStops() {
    load(1);
    execute("break straight");
    first_end = start(first);
    while (!service.stopped()) told();
    second_end = start(second);
    while (!holds(told(), "Kernel 1 (straight) has stopped too")) continue;
    execute("delete");
  }

  StraightLaunch first{cubin, std::make_shared<NumberedDevice>(0)}, second{cubin, std::make_shared<NumberedDevice>(3)};
  std::future<bool> first_end, second_end;
};

}  // namespace

TEST_CASE_FIXTURE(TwoStops, "each device has its own stop, and one goes on without the other") {
  CHECK(execute("info cuda kernels").text ==
        "   Kernel  State    GridDim  BlockDim  Dynamic shared  Dev  Name\n"
        "*  0       stopped  (1,1,1)  (32,1,1)  0               0    straight\n"
        "   1       stopped  (1,1,1)  (32,1,1)  0               3    straight\n");
  CHECK(execute("cuda device 1").error() == "No such kernel is stopped on device 1.");
  CHECK_FALSE(execute("cuda device 3 thread 99").ok());
  CHECK(execute("cuda device").text == "device 0\n");

  CHECK(holds(execute("cuda device 3 thread 7").text, "CUDA kernel 1"));
  execute("stepi");
  CHECK(execute("cuda device kernel thread").text == "device 3, kernel 1, thread (7,0,0)\n");
  execute("continue");
  CHECK(second_end.get());
  CHECK(second.last_result() == 82);
  CHECK(execute("cuda device thread").text == "device 0, thread (0,0,0)\n");
  CHECK(first.last_result() == 0);

  execute("continue &");
  CHECK(first_end.get());
  CHECK(first.last_result() == 82);
}

TEST_CASE_FIXTURE(TwoStops, "detaching lets the stops of all devices go on") {
  execute("detach");
  CHECK((first_end.get() && second_end.get()));
  CHECK(first.last_result() + second.last_result() == 2 * 82);
}

TEST_CASE_FIXTURE(ServiceFixture, "a launch that waits for a later one on its device lets it have a turn") {
  load(1);
  execute("set kernels spin");
  execute("tbreak straight");
  StraightLaunch setter(cubin), waiter(cubin, setter.gpu);
  waiter.launch.kernel = "spin";
  waiter.launch.parameters.clear();
  append(waiter.launch.parameters, bytes_of(std::array{setter.buffer.start(), waiter.buffer.start()}));

  std::promise<void> started;
  auto waited = std::async(std::launch::async, [&] {
    return port.run({.launch = waiter.launch, .on_start = [&] { started.set_value(); }});
  });
  started.get_future().wait();
  std::future<bool> set = start(setter);
  while (!service.stopped()) told();
  CHECK(execute("cuda kernel").text == "kernel 1\n");
  execute("continue &");
  CHECK((set.get() && waited.get()));
  CHECK(waiter.last_result() == 2);
}

TEST_CASE_FIXTURE(ServiceFixture, "a stop that the host has no memory for waits, and says so") {
  load(1);
  execute("break straight");
  const auto device = std::make_shared<NumberedDevice>(0);
  StraightLaunch waiting(cubin, device);
  device->short_of_memory = true;
  std::future<bool> end = start(waiting);
  while (!holds(told(), "straight waits until the host has memory")) continue;
  SUBCASE("it stops once there is memory") {
    device->short_of_memory = false;
    execute("wait");
    execute("delete");
    execute("continue &");
    CHECK(end.get());
    CHECK(waiting.last_result() == 82);
  }
  SUBCASE("kill ends it") {
    execute("kill");
    CHECK(end.get());
    CHECK(device->program_failed);
  }
}

TEST_CASE_FIXTURE(ServiceFixture, "verify takes the first launches of each kernel that is not skipped") {
  load(1);
  call(api::Verify{.sample = 3, .launches = 2, .skip = {"*oop"}});
  CHECK_FALSE(wants(1, "loop"));
  StraightLaunch straight(cubin);
  for (int round = 0; round < 2; ++round) {
    CHECK(wants(1, "straight"));
    CHECK(port.run({straight.launch}));
    CHECK(straight.last_result() == 82);
  }
  CHECK_FALSE(wants(1, "straight"));
  CHECK(wants(1, "spin"));
  CHECK(holds(told(), ", 3 reached, "));
}

TEST_CASE_FIXTURE(ServiceFixture, "a pattern breaks in each kernel that it fits") {
  load(1);
  execute("break *oo?");
  execute("break str*");
  for (const char* kernel : {"loop", "one_line_loop", "straight"}) CHECK(wants(1, kernel));
  CHECK_FALSE(wants(1, "spin"));
  CHECK(holds(execute("break *spin").text, "spin+0x0"));
  CHECK(holds(execute("break *nowhere*").text, "pending"));
}

}  // namespace warpstop::commands
