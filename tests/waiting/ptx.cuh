// The PTX that these kernels are about, under plain names.
#pragma once

#include "../corpus/corpus.cuh"

#define WARP (threadIdx.x / 32)
#define SHARED(pointer) static_cast<unsigned>(__cvta_generic_to_shared(pointer))

#define BAR_SYNC(id, threads) asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory")
#define BAR_ARRIVE(id, threads) asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory")

#define MBARRIER_INIT(at, count) asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at), "r"(count) : "memory")
#define MBARRIER_ARRIVE(at) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at) : "memory")
#define MBARRIER_EXPECT(at, bytes) \
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "r"(unsigned{bytes}) : "memory")
#define MBARRIER_WAIT(at, parity)                                                                                     \
  asm volatile(                                                                                                       \
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1, 10000000; @!p bra again; }" ::"r"(at), \
      "r"(parity)                                                                                                     \
      : "memory")

#define FENCE_PROXIES() asm volatile("fence.proxy.async;" ::: "memory")
#define BULK_LOAD(to, from, bytes, barrier)                                                                         \
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to), \
               "l"(from), "r"(bytes), "r"(barrier)                                                                  \
               : "memory")
