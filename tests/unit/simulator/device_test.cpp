#include <algorithm>
#include <numeric>

#include "runtime/simulator/instruction.h"
#include "runtime/simulator/simulator.h"
#include "tests/unit/kernel_runner.h"

namespace warpstop::test {
namespace {

using doctest::Contains;
using simulator::Encoding, simulator::kAccessSize, simulator::kHmmaSparse, simulator::kOpcode, simulator::kRb,
    simulator::kWriteScoreboard;

constexpr LaunchShape kOneThread{{1}, {1}}, kOneWarp{{1}, {32}};
constexpr unsigned kLdg = 0x981, kStg = 0x986;

KernelRunner simulate(const simulator::Options& options = {}, std::string_view build = "O3") {
  return {simulator::open(options), load_cubin(fmt::format("simulator/{}.cubin", build))};
}

device::Fault fault_of(const std::function<void()>& run) {
  try {
    run();
  } catch (const device::Fault& fault) {
    return fault;
  }
  throw Error("the kernel did not fault");
}

/// Runs load_and_add with its first instruction of some opcode changed.
struct Patched {
  Patched(unsigned opcode, const std::function<void(Encoding&)>& change) {
    const auto original = load_cubin("simulator/O3.cubin");
    const cubin::Section& code = original->sections()[original->kernel("load_and_add").section];
    ByteReader reader(code.data, "code");
    Encoding encoding;
    while (encoding.get(kOpcode) != opcode) encoding = reader.read<Encoding>();
    offset = reader.position() - sizeof encoding;
    change(encoding);
    image.assign(original->image().begin(), original->image().end());
    std::memcpy(&image[code.header.sh_offset + offset], &encoding, sizeof encoding);
  }

  int run(bool strict = false) const {
    KernelRunner runner(simulator::open({.strict = strict}), cubin::Cubin::parse(image));
    const auto out = runner.filled<int>(32);
    runner.launch("load_and_add", kOneWarp, runner.filled(32, 1), out);
    return runner.download(out)[0];
  }

  Bytes image;
  uint32_t offset;
};

std::vector<int> block_order(uint64_t seed) {
  KernelRunner runner = simulate({.seed = seed, .resident_blocks = 1});
  const auto order = runner.filled<int>(30);
  runner.launch("record_order", {{30}, {1}}, runner.filled<int>(1), order);
  return runner.download(order);
}

}  // namespace

TEST_CASE("a bad address names its thread and instruction, and leaves the device usable") {
  KernelRunner runner = simulate();
  const auto out = runner.filled<int>(4);
  const device::Fault fault = fault_of([&] { runner.launch("store_at", {{3}, {64}}, out, 4, 165); });
  CHECK(fault.what() ==
        Contains(fmt::format("invalid address {:#x} in a 4-byte global store", out.address + 16).c_str()));
  CHECK(fault.thread == ThreadId{2, 37});
  const ByteView code = runner.module().cubin()->sections()[fault.address.value().section].data;
  CHECK(ByteReader(code, "code").seek(fault.address->offset).read<Encoding>().get(kOpcode) == kStg);

  runner.launch("store_at", {{3}, {64}}, out, 3, 165);
  CHECK(runner.download(out) == std::vector{0, 0, 0, 1});
}

TEST_CASE("each kind of memory has its bounds") {
  KernelRunner runner = simulate();
  const auto out = runner.filled<int>(4);
  CHECK_THROWS_WITH(runner.launch("store_at", kOneThread, out.address + 2, 0, 0), Contains("misaligned address"));
  runner.launch("shared_at", {{1}, {1}, 256}, out, 63);
  CHECK_THROWS_WITH(runner.launch("shared_at", {{1}, {1}, 256}, out, 64), Contains("4-byte shared load"));
  runner.launch("recurse", kOneThread, out, 10);
  CHECK(runner.download(out)[0] == 20);
  CHECK_THROWS_WITH(runner.launch("recurse", kOneThread, out, 1000), Contains("local store"));

  const device::Address freed = runner.device().allocate(16);
  runner.device().release(freed);
  CHECK_THROWS_WITH(runner.launch("store_at", kOneThread, freed, 0, 0), Contains("invalid address"));
  CHECK_THROWS_WITH(runner.device().fill({out.address, 17}, 0), Contains("cannot access 17 bytes"));
  CHECK_THROWS_WITH(runner.device().allocate(uint64_t{1} << 40), Contains("out of memory"));
}

TEST_CASE("an unknown instruction is an error, once it is executed") {
  const Patched opcode(kLdg, [](Encoding& e) { e.set(kOpcode, 0xfff); });
  CHECK_THROWS_WITH(opcode.run(), Contains("does not know opcode 0xfff"));
  CHECK_THROWS_WITH(opcode.run(), Contains(fmt::format("load_and_add+{:#x}", opcode.offset).c_str()));
  CHECK_THROWS_WITH(Patched(kLdg, [](Encoding& e) { e.set(kOpcode, 0x9f0); }).run(), Contains("does not know HGMMA"));
  const Patched sparse(kLdg, [](Encoding& e) {
    e.set(kOpcode, 0x23c);
    e.set(kHmmaSparse, 1);
  });
  CHECK_THROWS_WITH(sparse.run(), Contains("does not know HMMA.SP"));
  CHECK_THROWS_WITH(Patched(kLdg, [](Encoding& e) { e.set({97}, 1); }).run(), Contains("LDG with modifier bit 97"));
  CHECK_THROWS_WITH(Patched(kLdg, [](Encoding& e) { e.set(kAccessSize, 7); }).run(),
                    Contains("LDG with 0x7 in bits 73 to 75"));
  const unsigned padding = 0x918;
  CHECK(Patched(padding, [](Encoding& e) { e.set(kOpcode, 0xfff); }).run() == 12346);
}

TEST_CASE("the top two declared registers are not usable") {
  const uint32_t declared = load_cubin("simulator/O3.cubin")->kernel("load_and_add").registers;
  CHECK_NOTHROW(Patched(kStg, [&](Encoding& e) { e.set(kRb, declared - 3); }).run());
  CHECK_THROWS_WITH(Patched(kStg, [&](Encoding& e) { e.set(kRb, declared - 2); }).run(), Contains("not usable"));
}

TEST_CASE("strict mode reports a load that was not waited for") {
  CHECK(Patched(kLdg, [](Encoding&) {}).run(true) == 12346);
  for (const unsigned scoreboard : {5, 7}) {  // one that nothing waits for, and none
    const Patched patched(kLdg, [&](Encoding& e) { e.set(kWriteScoreboard, scoreboard); });
    CHECK(patched.run(false) == 12346);
    CHECK_THROWS_WITH(patched.run(true),
                      Contains(fmt::format("before the LDG at offset {:#x} has written it", patched.offset).c_str()));
  }
}

TEST_CASE("a seed picks the order of blocks, and replays it") {
  std::vector<int> in_order(30);
  std::iota(in_order.begin(), in_order.end(), 0);
  CHECK(block_order(0) == in_order);
  CHECK(block_order(1) == block_order(1));
  CHECK(block_order(1) != block_order(2));
  CHECK(std::ranges::is_permutation(block_order(1), in_order));
}

TEST_CASE("shared memory starts as garbage that depends on the seed") {
  const auto first_word = [](uint64_t seed) {
    KernelRunner runner = simulate({.seed = seed});
    const auto out = runner.filled<int>(1);
    runner.launch("shared_at", {{1}, {1}, 4}, out, 0);
    return runner.download(out)[0];
  };
  CHECK(first_word(1) == first_word(1));
  CHECK(first_word(1) != first_word(2));
}

TEST_CASE("only so many blocks are resident, and the host can write while they run") {
  KernelRunner runner = simulate({.resident_blocks = 3});
  const std::array arguments{runner.filled<int>(1), runner.filled<int>(1)};
  runner.module().launch("count_residents", {{10}, {1}}, bytes_of(arguments));
  for (int slice = 0; slice < 3; ++slice) CHECK(!runner.device().finished());
  CHECK(runner.download(arguments[0])[0] == 3);
  runner.device().write(arguments[1].address, bytes_of(1));
  CHECK(runner.device().finished());
  CHECK(runner.download(arguments[0])[0] == 10);
}

TEST_CASE("shapes that the hardware refuses have no resident blocks") {
  KernelRunner runner = simulate({.multiprocessors = 1, .resident_blocks = 100});
  device::Module& module = runner.module();
  CHECK(module.resident_blocks("store_at", kOneWarp) == 32);
  CHECK(module.resident_blocks("store_at", {{1}, {1024}}) == 2);
  CHECK(module.resident_blocks("store_at", {{1}, {1025}}) == 0);
  CHECK(module.resident_blocks("store_at", {{0}, {1}}) == 0);
  CHECK(module.resident_blocks("shared_at", {{1}, {1}, 227 * 1024}) == 1);
  CHECK(module.resident_blocks("shared_at", {{1}, {1}, 227 * 1024 + 1}) == 0);
  CHECK_THROWS_WITH(runner.launch("bounded", {{1}, {65}}), Contains("launch bounds"));
}

TEST_CASE("exits release a block's barrier, and a wait that cannot end is reported") {
  KernelRunner runner = simulate();
  const auto out = runner.filled<int>(32);
  runner.launch("barrier_after_exit", {{1}, {128}}, out);
  CHECK(runner.download(out) == std::vector(32, 1));
  CHECK_THROWS_WITH(runner.launch("counted_barrier_after_exit", {{1}, {64}}), Contains("deadlock: block barrier 1"));
  runner.launch("mismatched_warp_syncs", kOneWarp, 0xffffU, 0xffff0000U);
  CHECK_THROWS_WITH(simulate({}, "G").launch("mismatched_warp_syncs", kOneWarp, 0x1ffffU, 0xffff0001U),
                    Contains("deadlock: a warp sync"));
}

TEST_CASE("variables, function pointers and built-in functions work in every kind of build") {
  for (const std::string build : {"O3", "G", "rdc"}) {
    INFO(build);
    std::string printed;
    KernelRunner runner = simulate({.strict = true, .print = [&](std::string_view text) { printed += text; }}, build);
    const auto out = runner.filled<int>(1);
    runner.device().write(runner.module().variable("table").value().start, bytes_of(100));
    runner.launch("use_variables", kOneThread, out);
    CHECK(runner.download(out)[0] == 2 * 41 + 0 + 100 + 6);
    CHECK(runner.module().variable("zeros").value().size == 12);
    CHECK(!runner.module().variable("missing"));
    if (build != "O3") {
      device::Address pointer = 0;
      runner.device().read(runner.module().variable("function").value().start, writable_bytes_of(pointer));
      CHECK(runner.module().function_address("twice") == pointer);
    }

    runner.launch("use_builtins", kOneThread, out, 1);
    CHECK(runner.download(out)[0] == 8);
    CHECK(printed == "text   -5 a  | 1099511627776 0.12 z 100%\n");
    CHECK_THROWS_WITH(runner.launch("use_builtins", kOneThread, out, 2), Contains("assertion `expected == 1` failed"));
  }
}

TEST_CASE("an asynchronous copy fills what it does not read with zeros") {
  KernelRunner runner = simulate({.strict = true});
  const auto out = runner.filled(4, -1);
  runner.launch("copy_asynchronously", kOneThread, runner.upload(std::vector{1, 2, 3}), out, 12);
  CHECK(runner.download(out) == std::vector{1, 2, 3, 0});
}

TEST_CASE("fixed memory is where it was asked for, however large, and other memory keeps clear of it") {
  const device::Range range{0x7fc0'0000'0000, uint64_t{80} << 30};
  KernelRunner runner = simulate({.layout = {.shared_window = 0x7fda'0000'0000}, .fixed = {range}});
  const device::Address last = range.start + range.size - 8;
  runner.launch("store_at", kOneThread, last, 1, 0);
  std::array words{-1, -1};
  runner.device().read(last, writable_bytes_of(words));
  CHECK(words == std::array{0, 1});
  CHECK(runner.device().allocations().empty());
  CHECK(runner.device().allocate(1) > range.start + range.size);
}

TEST_CASE("unloading a module frees its memory") {
  const auto device = simulator::open({.memory_size = 80 << 10});
  const auto cubin = load_cubin("simulator/O3.cubin");
  device::Range variable;
  for (int i = 0; i < 1000; ++i) variable = device->load(cubin)->variable("counter").value();
  CHECK_THROWS_WITH(device->fill(variable, 0), Contains("cannot access"));
  CHECK(device->allocations().empty());
}

TEST_CASE("what the simulator cannot run is refused by name") {
  CHECK_THROWS_WITH(simulator::open({.sm = 61}), Contains("cannot run sm_61"));
  Bytes image = read_file(data_path("simulator/O3.cubin"));
  image[offsetof(Elf64_Ehdr, e_type)] = std::byte{ET_REL};
  CHECK_THROWS_WITH(simulator::open()->load(cubin::Cubin::parse(image)), Contains("not linked"));
}

}  // namespace warpstop::test
