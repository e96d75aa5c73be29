// More live variables than there are registers, so that most of them are in spill slots.

#define EIGHT(each, row) \
  each(row##0) each(row##1) each(row##2) each(row##3) each(row##4) each(row##5) each(row##6) each(row##7)
#define ALL(each) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4)
#define LOAD(n) int v##n = in[n] * 100 + threadIdx.x;
#define ADD(n) +v##n

extern "C" __global__ void __maxnreg__(24) crowded(const int* in, int* out) {
  long long wide = (static_cast<long long>(in[3]) << 32) + threadIdx.x;
  ALL(LOAD)
  __syncthreads();                                  // @loaded
  out[threadIdx.x] = (wide >> 32) + wide ALL(ADD);  // @sum
}
