#include "../../corpus/corpus.cuh"

KERNEL(tensor_memory) {
  __shared__ unsigned columns;
  asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.b32 [%0], 32;" ::"l"(&columns) : "memory");
  __syncwarp();
  out[THREAD] = columns;
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(columns) : "memory");
}

KERNEL(launch_control) {
  __shared__ uint4 answer;
  __shared__ unsigned long long answered;
  asm volatile("clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128 [%0], [%1];" ::"l"(&answer),
               "l"(&answered)
               : "memory");
}

KERNEL(ordinary) { out[THREAD] += in[THREAD]; }
