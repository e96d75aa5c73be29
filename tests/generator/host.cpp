// Runs a file of generated kernels on the host, a fiber for each thread, and writes what they must give.
// The output's first line holds the input's words. Then each kernel has a line: NAME BLOCKS THREADS WORD...
#include <boost/context/fiber.hpp>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <numeric>
#include <optional>
#include <random>
#include <stdexcept>

#include "tests/generator/kernel.h"

HostIndex threadIdx, blockIdx, blockDim;

namespace {

using boost::context::fiber;

/// Whom a thread waits for: these lanes of its warp, or with no lanes the whole block.
using Party = unsigned;
constexpr Party kWholeBlock = 0;

struct Thread {
  fiber own, scheduler;  ///< `own` is empty once the thread has ended
  std::optional<Party> waits_for;
  unsigned offered = 0;
  std::vector<unsigned> received;  ///< what each thread of the block offered; 0 from those that took no part
};
std::vector<Thread> threads;

const std::vector<unsigned>& meet(Party party, unsigned value) {
  Thread& self = threads[threadIdx.x];
  self.waits_for = party;
  self.offered = value;
  self.scheduler = std::move(self.scheduler).resume();
  return self.received;
}

/// Ends a thread's wait, and that of its party, if all of them that are alive have come.
bool release(unsigned waiter) {
  const Party party = *threads[waiter].waits_for;
  std::vector<unsigned> members;
  std::vector<unsigned> offers(threads.size());
  for (unsigned t = 0; t < threads.size(); ++t) {
    const bool named = party == kWholeBlock || (t / 32 == waiter / 32 && (party >> t % 32 & 1) != 0);
    if (!named || !threads[t].own) continue;
    if (threads[t].waits_for != party) return false;
    members.push_back(t);
    offers[t] = threads[t].offered;
  }
  for (const unsigned t : members) {
    threads[t].waits_for.reset();
    threads[t].received = offers;
  }
  return true;
}

void run_block(const HostKernel& kernel, const unsigned* in, unsigned* out) {
  threads = std::vector<Thread>(kernel.threads);
  for (Thread& thread : threads) {
    thread.own = fiber([&](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      kernel.run(in, out);
      return std::move(thread.scheduler);
    });
  }
  for (bool advanced = true; advanced;) {
    advanced = false;
    for (unsigned t = 0; t < threads.size(); ++t) {
      if (!threads[t].own || (threads[t].waits_for && !release(t))) continue;
      threadIdx.x = t;
      threads[t].own = std::move(threads[t].own).resume();
      advanced = true;
    }
  }
  if (std::any_of(threads.begin(), threads.end(), [](const Thread& thread) { return thread.waits_for; })) {
    throw std::logic_error(std::string(kernel.name) + " deadlocks");
  }
}

unsigned first_of_warp() { return threadIdx.x - LANE; }

}  // namespace

void __syncthreads() { meet(kWholeBlock, 0); }

unsigned __syncthreads_count(bool holds) {
  const auto& votes = meet(kWholeBlock, holds ? 1 : 0);
  return std::count(votes.begin(), votes.end(), 1);
}

void __syncwarp(unsigned lanes) { meet(lanes, 0); }

unsigned __ballot_sync(unsigned lanes, bool holds) {
  const auto& votes = meet(lanes, holds ? 1U << LANE : 0);
  return std::accumulate(votes.begin(), votes.end(), 0U);
}

unsigned __shfl_sync(unsigned lanes, unsigned value, unsigned from) {
  return meet(lanes, value)[first_of_warp() + from];
}

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  std::ofstream results(argv[1]);
  std::vector<unsigned> in(kInputWords);
  std::generate(in.begin(), in.end(), std::mt19937());
  for (const unsigned word : in) results << word << ' ';

  for (const HostKernel& kernel : kHostKernels) {
    std::vector<unsigned> out(size_t{kernel.blocks} * kernel.threads);
    blockDim.x = kernel.threads;
    for (blockIdx.x = 0; blockIdx.x < kernel.blocks; ++blockIdx.x) run_block(kernel, in.data(), out.data());
    results << '\n' << kernel.name << ' ' << kernel.blocks << ' ' << kernel.threads;
    for (const unsigned word : out) results << ' ' << word;
  }
  return results << std::endl ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
