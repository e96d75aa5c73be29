// Real calls: return addresses, stack frames and pointers to code.
#include "corpus.cuh"

__device__ __noinline__ unsigned scramble(unsigned x) { return (x ^ x >> 11) * 2654435761U; }

__device__ __noinline__ unsigned chase(const unsigned* in, unsigned at) {
#pragma unroll 1
  for (unsigned hops = at & 3; hops > 0; --hops) at = scramble(INPUT(at));
  return at;
}

KERNEL(nested_calls) {
  unsigned v = in[THREAD];
  v = v & 4 ? chase(in, v) + 1 : scramble(v);
  out[THREAD] += v + __shfl_xor_sync(kFullWarp, v, 1);
}

__device__ __noinline__ unsigned tree(unsigned depth, unsigned x) {
  if (depth < 2) return x ^ depth;
  return tree(depth - 1, x + 7) * 3 + tree(depth - 2, x * 5);
}

KERNEL(divergent_recursion) {
  const unsigned v = in[THREAD];
  const unsigned a = tree(v & 3, v);
  __syncwarp();
  out[THREAD] += a + __shfl_down_sync(kFullWarp, a, 5);
}

__device__ unsigned ping(unsigned depth, unsigned* total);

__device__ __noinline__ unsigned pong(unsigned depth, unsigned* total) {
  unsigned mine = depth * 9;
  if (*total & 8) *total += ping(depth, &mine);
  return mine + 1;
}

__device__ __noinline__ unsigned ping(unsigned depth, unsigned* total) {
  *total = *total * 5 + 8;
  return depth == 0 ? 2 : pong(depth - 1, total) ^ depth;
}

// Frames hold pointers into their callers' frames.
KERNEL(mutual_recursion) {
  unsigned total = in[THREAD];
  const unsigned a = ping(total >> 4 & 3, &total);
  out[THREAD] += a + total;
}

__device__ __noinline__ unsigned exchange(unsigned* words, unsigned v) {
  words[threadIdx.x] = v;
  __syncthreads();
  v = words[63 - threadIdx.x];
  __syncthreads();
  return v;
}

KERNEL(barrier_in_callee) {
  __shared__ unsigned words[64];
  const unsigned v = exchange(words, in[THREAD]);
  out[THREAD] += exchange(words, v + threadIdx.x);
}

using Operation = unsigned (*)(unsigned);
__device__ unsigned triple(unsigned x) { return x * 3; }
__device__ unsigned fold(unsigned x) { return x & 16 ? scramble(x) : x >> 3; }
__device__ Operation operations[3] = {triple, fold, scramble};

KERNEL(function_pointers) {
  const unsigned v = in[THREAD];
  const Operation chosen = operations[(v & 255) % 3];
  out[THREAD] += chosen(v) + (chosen == fold);
}

struct Shape {
  unsigned size;
  __device__ virtual unsigned area() const = 0;
};
struct Square : Shape {
  __device__ unsigned area() const override { return size * size; }
};
struct Triangle : Shape {
  __device__ unsigned area() const override { return size * (size + 1) / 2; }
};

__device__ __noinline__ unsigned measure(const Shape& shape) { return shape.area() + 1; }

KERNEL(virtual_calls) {
  Square square;
  Triangle triangle;
  Shape* shape = in[THREAD] & 1 ? static_cast<Shape*>(&square) : &triangle;
  shape->size = in[THREAD] >> 20;
  out[THREAD] += measure(*shape);
}
