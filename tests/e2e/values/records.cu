// Code of which nvcc's debug information, taken at its word, gives a wrong value or a false stop.

// `v = w` gets no code and no record.
extern "C" __global__ void dropped(unsigned* out, unsigned p, unsigned q) {
  unsigned short v = p;
  unsigned char w = q + 1;
  out[0] += v;  // @before_dropped
  v = w;
  out[1] = v;  // @after_dropped
}

// The record of `q = wide` is moved up to where its value is computed.
extern "C" __global__ void moved(unsigned* out, unsigned p, unsigned q) {
  p = q > p ? q : 3u;
  unsigned long long wide = q ^ p;
  out[0] += 16;  // @before_moved
  q = wide;
  for (unsigned i = 0; i < p; i++) wide += q;
  out[1] = q + wide;
}

// The only record of `b` is of its old value, which the statement reads. ptxas removes the rest as unused.
extern "C" __global__ void rereads(unsigned* out, unsigned p, unsigned q) {
  unsigned char c = q;
  bool b = p * q;
  b = c > b ? c : 86u;
  out[0] = p;  // @after_reread
}

// The record of `v = p` stands between the moves of a join and the statement's own code.
extern "C" __global__ void rejoins(unsigned* out, unsigned p, unsigned q) {
  unsigned char v = 78;
  for (unsigned i = 0; i < 2; i++) {
    q += v;
    if (q & 1) break;
    p *= q;
  }
  v = p;  // @rejoined
  out[0] = q > v ? q : 19u;
  out[1] = v ^ q;
}

// The first register that is listed for `q` is written only in the loop.
extern "C" __global__ void late(unsigned* out, unsigned p, unsigned q) {
  out[0] += p;  // @before_late
  for (unsigned i = 0; i < 3; i++) {
    q = i;
  }
  q = p + p;
  out[1] = q;  // @after_late
}

// After the `continue`, the list names a register that only that path writes.
extern "C" __global__ void skipping(float* out, int n) {
  float sum = 0;
  for (int k = 0; k < n; ++k) {
    if (k == 1 || k >= 7) continue;
    float share = (k + 1.f) / n;
    out[k] = share;  // @trip
    sum += share;
  }
  out[0] = sum;
}

// The moves at the inner join have the line of the `else` branch.
extern "C" __global__ void joined(int* out, int p) {
  short v = 0;
  if (p > 0) {
    v = p;
    if (p & 1) {
      out[0] = 1;  // @taken
    } else {
      out[0] = 2;  // @not_taken
    }
  }
  out[1] = v;  // @joined
}

__device__ __noinline__ int halved(int x) {
  return x / 2;  // @callee
}

// The next line's arithmetic is put between the two moves of the declaration.
extern "C" __global__ void interleaved(unsigned* out, unsigned p, unsigned q) {
  p = halved(p);
  unsigned short v = 76;                       // @interrupted
  out[0] += 1u * q + p;                        // @interrupting
  unsigned long long wide = (unsigned char)v;  // @after_both
  v = 1u * p | v;
  out[1] = v + wide;
}

// The code that passes the arguments has no line, and is laid out after the other branch.
__device__ __forceinline__ void add_to(unsigned* sum, signed char step) { *sum += step; }
extern "C" __global__ void arguments(unsigned* out, unsigned p, unsigned q) {
  if (p & 1) {
    out[0] = 1;  // @before_address
  } else {
    add_to(&q, 3);  // @passes_address
  }
  out[1] = q;
}

// The loop's head and its `continue` have the line of its last statement, which is never reached.
extern "C" __global__ void unreached(unsigned* out, unsigned p) {
  unsigned i = 0;
  do {
    if (i == p) {
      break;
    } else {
      out[0] += 1;  // @reached
      continue;
    }
    if (p > 1) {
      out[1] = 1;
    }
    out[1] = 2;       // @unreached
  } while (++i < 2);  // @after_unreached
}

// Once this is inlined, the jump that ends the first branch has the line of the `break`.
__device__ __forceinline__ void count_until(unsigned* out, unsigned last) {
  for (unsigned i = 0; i < 9; i++) {
    if (i > 0) {
      if (i < last) {
        out[0] += 1;
      } else {
        break;  // @leaves
      }
    }
    out[1] += 1;
  }
}
extern "C" __global__ void leaving(unsigned* out, unsigned last) { count_until(out, last); }

// Their prologues round R1 down, which the call frame table does not tell.
__device__ float aligned_leaf(float x) {
  float4 q = {x, 2, 3, 4};
  return q.x;  // @leaf
}
__device__ float aligned_caller(float x) {
  alignas(64) int b[2] = {20, 21};
  return aligned_leaf(x) + b[threadIdx.x];
}
extern "C" __global__ void realigned(float* out) {
  int a[6] = {10, 11, 12, 13, 14, 15};
  out[0] = aligned_leaf(1);
  out[1] = aligned_caller(1);  // @outer_call
  out[2] = a[threadIdx.x + 2];
}

extern "C" __global__ void passed(int* out, int n, signed char step) {
  int* mine = out + blockIdx.x * blockDim.x + threadIdx.x;
  *mine = halved(n);
  __syncthreads();
  *mine += n + step;  // @uses_parameters
}

extern "C" __global__ void summed(float* out, const float* in, int n) {
  float sum = 0;
#pragma unroll 4
  for (int i = 0; i < n; ++i) {
    sum += in[i * 32 + threadIdx.x];  // @only_line
  }
  out[threadIdx.x] = sum;
}

extern "C" __global__ void flattened(float* out, const float* in, int n) {
  float sum = 0;
#pragma unroll 1
  for (int row = 0; row < n; ++row) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sum += in[row * 128 + i * 32 + threadIdx.x];  // @no_loop_left
    }
  }
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    sum *= in[i];  // @loop_left
  }
  out[threadIdx.x] = sum;
}

extern "C" __global__ void staged(float* out, const float* in, int n) {
  __shared__ float stages[2][32];
  float sum = 0;
#pragma unroll 4
  for (int i = 0; i < n; ++i) {
    stages[i % 2][threadIdx.x] = in[i * 32 + threadIdx.x];
    __syncthreads();
    sum += stages[i % 2][0];  // @one_of_several
  }
  out[threadIdx.x] = sum;
}

#if __CUDA_ARCH__ >= 900
// ptxas peels the first try off the loop and adds a YIELD, both with the line of the address's computation.
extern "C" __global__ void waiting(int* out) {
  __shared__ unsigned long long ready;
  const unsigned barrier = __cvta_generic_to_shared(&ready);
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 64;" ::"r"(barrier));
  __syncthreads();
  if (threadIdx.x < 32) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
    return;
  }
  // clang-format off
  for (unsigned done = 0; !done;)
    asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}" : "=r"(done) : "r"(barrier) : "memory");  // @wait
  // clang-format on
  out[threadIdx.x - 32] = 1;
}
#endif
