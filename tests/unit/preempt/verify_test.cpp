#include "runtime/preempt/verify.h"

#include <doctest/doctest.h>

#include "runtime/preempt/checkpoint.h"
#include "tests/unit/preempt/fixture.h"

namespace warpstop::preempt {

TEST_SUITE("any-device") {
  TEST_CASE("a checkpoint finds and winds back each changed byte of its ranges, and no other") {
    const test::Trial trial("preempt/special.cubin", "takes_tickets");
    const device::Buffer memory(trial.device, 300'000);
    trial.device->fill(memory.range(), 1);
    const std::array ranges{device::Range{memory.start() + 3, 2}, device::Range{memory.start() + 21, 290'000}};
    const std::unique_ptr<device::Checkpoint> checkpoint = make_checkpoint(*trial.device, ranges);
    const auto byte_at = [&](uint64_t offset) {
      uint8_t value = 0;
      trial.device->read(memory.start() + offset, writable_bytes_of(value));
      return value;
    };
    for (const uint64_t outside : {2, 5, 20, 290'021}) trial.device->fill({memory.start() + outside, 1}, 9);
    CHECK_FALSE(checkpoint->compare());

    for (const uint64_t inside : {290'020, 140'000, 140'001}) trial.device->fill({memory.start() + inside, 1}, 7);
    const device::Mismatch mismatch = checkpoint->compare().value_or(device::Mismatch{});
    CHECK(mismatch.range == ranges[1]);
    CHECK(std::tuple(mismatch.offset, mismatch.found, mismatch.saved, mismatch.bytes) ==
          std::tuple(139'979U, 7, 1, 3U));

    trial.device->fill({memory.start() + 4, 1}, 7);
    checkpoint->restore();
    for (const uint64_t inside : {4, 140'000, 140'001, 290'020}) CHECK(byte_at(inside) == 1);
    for (const uint64_t outside : {2, 5, 20, 290'021}) CHECK(byte_at(outside) == 9);
  }

  TEST_CASE("a checkpoint that catches up shows each change once") {
    const test::Trial trial("preempt/special.cubin", "takes_tickets");
    const device::Buffer memory(trial.device, 5'000'000);
    trial.device->fill(memory.range(), 1);
    const std::array ranges{device::Range{memory.start() + 3, 2}, device::Range{memory.start() + 21, 4'900'000}};
    const std::unique_ptr<device::Checkpoint> checkpoint = make_checkpoint(*trial.device, ranges);
    const auto changed_bytes = [&] {
      std::vector<uint64_t> offsets;
      checkpoint->catch_up([&](device::Address start, ByteView saved, ByteView present) {
        for (size_t i = 0; i < saved.size(); ++i) {
          if (saved[i] == std::byte{1} && present[i] == std::byte{7}) offsets.push_back(start + i - memory.start());
        }
      });
      return offsets;
    };
    for (const uint64_t offset : {4, 5, 21, 140'000, 4'900'020}) trial.device->fill({memory.start() + offset, 1}, 7);
    CHECK(changed_bytes() == std::vector<uint64_t>{4, 21, 140'000, 4'900'020});
    CHECK(changed_bytes().empty());
    trial.device->fill(memory.range(), 7);
    CHECK(changed_bytes().size() == 4'900'002 - 4);
    trial.device->fill(memory.range(), 2);
    checkpoint->catch_up(nullptr);
    CHECK_FALSE(checkpoint->compare());
  }

  TEST_CASE("a kernel whose result depends on the order of its blocks is unsteady, and is left as having run once") {
    const test::Trial trial("preempt/special.cubin", "takes_tickets", {{20}, {32}});
    const VerifyReport report = verify(trial.launch, {.sample = 2});
    CHECK(report.verdict == VerifyReport::Verdict::kUnsteady);
    CHECK(report.reached == 2);
    uint32_t tickets = 0;
    trial.device->read(trial.out.start(), writable_bytes_of(tickets));
    CHECK(tickets == 20);
  }

  TEST_CASE("a sample is filled from the few sites that are reached") {
    const test::Trial trial("preempt/special.cubin", "mostly_unreached");
    const VerifyReport report = verify(trial.launch, {.sample = 8});
    CHECK(report.verdict == VerifyReport::Verdict::kSame);
    CHECK(report.sites > 600);
    CHECK(report.reached == 8);
    CHECK(verify(trial.launch, {.sample = 100}).reached < 30);
  }
}

}  // namespace warpstop::preempt
