// The kernels that both debuggers step through. Each runs as one block, on 256 ints that count up from 0.
// A script names a line by the `@word` in its comment. Every variable gets its value on the line that declares it.

#define KERNEL(name) extern "C" __global__ void name(int* data)

KERNEL(scalars) {
  int index = data[threadIdx.x];  // @scalars
  char letter = 'a' + index;
  short negative = -300 * index;
  unsigned mask = 0xfffffff0U + index;
  long long wide = -5000000000LL * index;
  float third = index / 3.0F;
  double seventh = index / 7.0;
  index += 100;
  data[threadIdx.x] = index + letter + negative + mask + wide + third + seventh;
}

KERNEL(loops) {
  int sum = data[threadIdx.x];  // @loops
  for (int i = 0; i < 3; ++i) {
    if (i == 1) continue;
    sum += i * 10;
  }
  int halvings = 0;
  while (true) {
    sum /= 2;
    if (++halvings == 2) break;
  }
  data[threadIdx.x] = sum + halvings;
}

KERNEL(branches) {
  int value = data[threadIdx.x];  // @branches
  if (value % 2 == 0) {
    value += 10;
  } else {
    value *= 3;
    if (value > 12) {
      value -= 1;
    }
  }
  value += 1000;
  data[threadIdx.x] = value;
}

enum Colour { kRed, kGreen = 5, kBlue };

KERNEL(switches) {
  Colour colour = data[1] == 1 ? kGreen : kRed;  // @switches
  int weight = data[threadIdx.x];
  switch (colour) {
    case kRed:  //
      weight += 1;
      break;
    case kGreen:  //
      weight += 20;
    case kBlue:  //
      weight += 300;
      break;
  }
  data[threadIdx.x + 32] = weight;
}

struct Point {
  float x, y;
};
struct Particle {
  Point position;
  int id;
  unsigned alive : 1, age : 7;
};

KERNEL(aggregates) {
  int id = data[threadIdx.x];  // @aggregates
  Particle particle = {{id * 0.5F, -1.25F}, id, 1, 42};
  int table[2][3] = {{1, 2, 3}, {id, id + 1, id + 2}};
  int2 pair = {id, -id};
  particle.position.y += table[1][id % 3];
  particle.age += pair.x;
  data[threadIdx.x] = particle.position.y + particle.age + pair.y;
}

__device__ void bump(int* counter, int& steps) {
  *counter += 7;  // @bump
  steps += 1;
}

KERNEL(pointers) {
  int counter = data[threadIdx.x];
  int steps = 0;
  int* slot = data + threadIdx.x;
  bump(&counter, steps);
  *slot = counter + steps;
}

__device__ int square(int side) {
  int area = side * side;  // @square
  return area;
}

__device__ int sum_of_squares(int first, int second) {
  int total = square(first);
  total += square(second);
  return total;
}

KERNEL(calls) {
  int base = data[threadIdx.x];  // @calls
  int result = sum_of_squares(base, base + 1);
  result += sum_of_squares(2, 3);
  data[threadIdx.x] = result;
}

__device__ int factorial(int n) {
  if (n <= 1) {
    return 1;  // @factorial
  }
  int rest = factorial(n - 1);
  return n * rest;
}

KERNEL(recursion) {
  int depth = data[4];
  int product = factorial(depth);
  data[threadIdx.x + 32] = product;
}

__device__ __forceinline__ int clamp_to(int value, int limit) {
  int clamped = value < limit ? value : limit;
  return clamped + 1;  // @clamp
}

__device__ __forceinline__ int brighten(int pixel) {
  int doubled = pixel * 2;
  return clamp_to(doubled, 9) + 1;
}

KERNEL(inlining) {
  int pixel = data[threadIdx.x];
  int bright = brighten(pixel);
  data[threadIdx.x] = bright;
}

template <typename T>
struct Accumulator {
  T total;
  __device__ void add(T amount) {
    T scaled = amount * 2;
    total += scaled;  // @add
  }
};

KERNEL(templates) {
  Accumulator<int> whole = {1};
  Accumulator<double> real = {0.5};
  whole.add(data[threadIdx.x]);
  real.add(0.125);
  data[threadIdx.x] = whole.total + real.total;
}

KERNEL(barriers) {
  __shared__ int sums[4];
  int mine = data[threadIdx.x];
  if (mine < 4) sums[mine] = mine * 11;
  __syncthreads();
  int neighbour = sums[(mine + 1) % 4];  // @barriers
  __syncthreads();
  if (mine < 4) sums[mine] = neighbour;
  __syncthreads();
  data[threadIdx.x] = sums[0] + neighbour;
}

__constant__ int weights[3] = {2, 4, 8};
__device__ float bias = 1.5F;

KERNEL(scopes) {
  int level = data[threadIdx.x];  // @scopes
  {
    int inner = level + weights[1];
    {
      float innermost = inner * bias;
      level += innermost;
    }
    level += inner;
  }
  int swapped = __shfl_xor_sync(~0U, level, 1);
  data[threadIdx.x] = level + swapped;
}
