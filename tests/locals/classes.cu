// Namespaces and inheritance, which each compiler describes in its own way. clang builds it without CUDA's headers.
#ifdef __clang__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#endif

namespace a {
struct Config {
  int x;
  float y;
};
}  // namespace a

namespace b {
struct Config {
  float y;
  int x;
  static const int kLimit = 9;
};
__device__ int count = 4;

__device__ int twice(Config* config) {
  int result = config->x + count;
  return result;  // @inside
}
}  // namespace b

struct Shared {
  int v;
};
struct Extra {
  int w;
};
struct Left : virtual Shared {
  int l, both;
};
struct Right : virtual Extra, virtual Shared {
  int r, both;
};
struct Diamond : Left, Right {
  int z;
};

struct First {
  int p;
};
struct Second {
  int q;
};
struct Derived : First, Second {};

extern "C" __global__ void classes(int* out) {
  a::Config ca = {1, 2.5f};
  b::Config cb = {3.5f, 4};
  Diamond diamond;
  diamond.v = 4, diamond.w = 5, diamond.l = 6, diamond.r = 7, diamond.z = 8;
  diamond.Left::both = 1, diamond.Right::both = 2;
  Right* right = &diamond;
  Diamond* whole = &diamond;
  Derived derived, other;
  derived.p = 1, derived.q = 2, other.p = 10, other.q = 20;
  Derived* pd = &derived;
  Second* ps = &derived;
  out[0] = ps->q;  // @ready
  out[1] = ca.x + b::twice(&cb) + right->v + whole->z + pd->p + other.p;
}
