// Launch attributes, texture and surface objects, the largest parameters, templates, and results that vary.
#include "words.cuh"

__global__ void tell_cluster(unsigned* data) {
  unsigned rank, size;
  asm("mov.u32 %0, %%cluster_ctarank; mov.u32 %1, %%cluster_nctarank;" : "=r"(rank), "=r"(size));
  data[blockIdx.x] = data[blockIdx.x] * 3 + size * 100 + rank;
}

__global__ void __block_size__((32, 1, 1), (2, 1, 1)) counted_in_clusters(unsigned* data) {
  data[blockIdx.x * 32 + threadIdx.x] += gridDim.x;  // @counted_in_clusters
}

__global__ void lead(unsigned* data) {
  cudaTriggerProgrammaticLaunchCompletion();
  for (const auto start = nanoseconds(); nanoseconds() - start < 1'000'000;) continue;
  data[threadIdx.x] = data[threadIdx.x] * 3 + 1;  // @lead
}

__global__ void depend(unsigned* data) {
  cudaGridDependencySynchronize();
  data[threadIdx.x] = data[threadIdx.x] * 5 + 2;  // @depend
}

__global__ void paint(cudaSurfaceObject_t surface, const unsigned* data) {
  surf2Dwrite(data[threadIdx.x] * 3, surface, threadIdx.x % 8 * 4, threadIdx.x / 8);  // @paint
}

__global__ void sample(cudaTextureObject_t texture, cudaSurfaceObject_t surface, unsigned* data) {
  const unsigned x = threadIdx.x % 8, y = threadIdx.x / 8;
  const unsigned mirrored = tex2D<unsigned>(texture, 7 - x, y) + tex2D<unsigned>(texture, x, 3 - y);
  data[threadIdx.x] = mirrored * 7 + surf2Dread<unsigned>(surface, x * 4, y);  // @sample
}

struct HugeTable {
  unsigned words[8000];
};

__global__ void look_up(const __grid_constant__ HugeTable table, unsigned* data, unsigned salt) {
  data[threadIdx.x] += table.words[threadIdx.x * 250 + 249] + salt;  // @look_up
}

namespace maths {

template <typename Factor>
__global__ void multiply(unsigned* data, Factor factor) {
  data[threadIdx.x] *= factor;
}

}  // namespace maths

__global__ void sum_floats(float* total) { atomicAdd(total, 1.0F / (1 + threadIdx.x + blockIdx.x * 977 % 1000)); }

__global__ void take_tickets(unsigned* tickets) {
  if (threadIdx.x == 0) tickets[1 + blockIdx.x] = atomicAdd(tickets, 1);
}

namespace {

template <typename Kernel>
cudaError_t launch_with(cudaLaunchAttribute attribute, Kernel kernel, unsigned blocks, unsigned threads,
                        unsigned* data) {
  const cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), 0, cudaStreamPerThread, &attribute, 1};
  return cudaLaunchKernelEx(&config, kernel, data);
}

// Of the six launches, the driver rejects the one of 3 and the first of 16.
void clusters() {
  const Words data(16);
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  const auto launch = [&](unsigned size) {
    cluster.val.clusterDim = {size, 1, 1};
    std::printf("%u: %s\n", size, cudaGetErrorName(launch_with(cluster, tell_cluster, 16, 1, data.get())));
    cudaGetLastError();
  };
  for (const unsigned size : {1, 3, 4, 16}) launch(size);
  CHECK(cudaFuncSetAttribute(tell_cluster, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  launch(16);
  CHECK(cudaFuncSetAttribute(tell_cluster, cudaFuncAttributeRequiredClusterWidth, 2));
  CHECK(cudaFuncSetAttribute(tell_cluster, cudaFuncAttributeRequiredClusterHeight, 1));
  CHECK(cudaFuncSetAttribute(tell_cluster, cudaFuncAttributeRequiredClusterDepth, 1));
  tell_cluster<<<16, 1, 0, cudaStreamPerThread>>>(data.get());
  data.print("clusters");
}

void block_size() {
  const Words data(4 * 32);
  counted_in_clusters<<<2>>>(data.get());
  data.print("block size");
}

void dependent() {
  const Words data(32);
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  for (int round = 0; round < 2; ++round) {
    CHECK(launch_with(overlap, lead, 1, 32, data.get()));
    CHECK(launch_with(overlap, depend, 1, 32, data.get()));
  }
  data.print("dependent");
}

void textures() {
  const Words data(32);
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  CHECK(cudaMallocArray(&resource.res.array.array, &format, 8, 4, cudaArraySurfaceLoadStore));
  const cudaTextureDesc nearest = {};
  cudaTextureObject_t texture = 0;
  cudaSurfaceObject_t surface = 0;
  CHECK(cudaCreateTextureObject(&texture, &resource, &nearest, nullptr));
  CHECK(cudaCreateSurfaceObject(&surface, &resource));
  paint<<<1, 32>>>(surface, data.get());
  sample<<<1, 32>>>(texture, surface, data.get());
  data.print("textures");
}

void huge() {
  const Words data(32);
  static HugeTable table;
  for (unsigned i = 0; i < 8000; ++i) table.words[i] = i * i;
  look_up<<<1, 32>>>(table, data.get(), 3);
  data.print("huge");
}

void templates() {
  const Words data(32);
  maths::multiply<<<1, 32>>>(data.get(), 3);
  maths::multiply<<<1, 32>>>(data.get(), 2.5F);
  data.print("templates");
}

void unsteady() {
  const Words total(1), tickets(301);
  sum_floats<<<300, 64>>>(reinterpret_cast<float*>(total.get()));
  take_tickets<<<300, 64>>>(tickets.get());
  std::printf("%u tickets\n", tickets.read()[0]);
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv,
                  {{"clusters", clusters},
                   {"block_size", block_size},
                   {"dependent", dependent},
                   {"textures", textures},
                   {"huge", huge},
                   {"templates", templates},
                   {"unsteady", unsteady}});
}
