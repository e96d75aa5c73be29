// Small, so that most mutations meet something; but with each kind of type, scope and call.

enum class Phase { kSolid, kLiquid };
struct Base {
  unsigned flag : 3;
};
struct Cell : Base {
  Cell* next;
  Phase phase;
  union {
    float weights[2];
    int bits;
  };
};
__constant__ float gain;
__device__ int total;

__device__ __noinline__ int depth(const Cell* cell) { return cell ? 1 + depth(cell->next) : 0; }

template <typename T>
__device__ __forceinline__ T twice(const T& value) {
  return value + value;
}

__global__ void walk(Cell* cells) {
  __shared__ float tile[4];
  for (int i = 0; i < 2; ++i) tile[i] = twice(cells->weights[i]) * gain;
  __syncthreads();
  const Cell copy = *cells;
  total = depth(&copy) + tile[threadIdx.x];
}
