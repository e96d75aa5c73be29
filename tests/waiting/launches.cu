// What only a host program can set up: a tensor map, and a launch that overlaps the one before it.
#include <cuda.h>

#include "../programs/words.cuh"
#include "ptx.cuh"

constexpr unsigned kSide = 64, kTile = 16;

__global__ void transpose_tiles(int scale, const __grid_constant__ CUtensorMap map) {
  __shared__ __align__(128) unsigned tile[kTile][kTile], turned[kTile][kTile];
  __shared__ unsigned long long landed;
  const unsigned x = blockIdx.x * kTile, y = blockIdx.y * kTile, row = threadIdx.x / kTile,
                 column = threadIdx.x % kTile;
  if (threadIdx.x == 0) {
    MBARRIER_INIT(SHARED(&landed), 1);
    FENCE_PROXIES();
    MBARRIER_EXPECT(SHARED(&landed), sizeof tile);
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
            SHARED(tile)),
        "l"(&map), "r"(x), "r"(y), "r"(SHARED(&landed))
        : "memory");
  }
  __syncthreads();
  MBARRIER_WAIT(SHARED(&landed), 0);
  turned[row][column] = tile[column][row] * scale;
  FENCE_PROXIES();
  __syncthreads();
  if (threadIdx.x != 0) return;
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map), "r"(x),
               "r"(y), "r"(SHARED(turned))
               : "memory");
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

__global__ void primary(unsigned* data) {
  cudaTriggerProgrammaticLaunchCompletion();
  for (int round = 0; round < 20; ++round) data[THREAD] = data[THREAD] * 3 + round;
}

__global__ void dependent(unsigned* data) {
  const unsigned factor = threadIdx.x * 2 + 1;
  cudaGridDependencySynchronize();
  data[THREAD] = data[THREAD] * factor + 7;
}

namespace {

void tensor_map() {
  const Words data(kSide * kSide);
  decltype(&cuTensorMapEncodeTiled) encode = nullptr;
  CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", reinterpret_cast<void**>(&encode), 12000,
                                         cudaEnableDefault));
  const cuuint64_t extents[] = {kSide, kSide}, pitch = 4 * kSide;
  const cuuint32_t box[] = {kTile, kTile}, steps[] = {1, 1};
  CUtensorMap map;
  CHECK(static_cast<cudaError_t>(encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2, data.get(), extents, &pitch, box,
                                        steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                                        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
  transpose_tiles<<<dim3(kSide / kTile, kSide / kTile), kTile * kTile>>>(3, map);
  data.print("data");
}

void dependent_launch() {
  const Words data(256);
  cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t launch{4, 64};
  CHECK(cudaStreamCreate(&launch.stream));
  CHECK(cudaLaunchKernelEx(&launch, primary, data.get()));
  launch.attrs = &overlap;
  launch.numAttrs = 1;
  CHECK(cudaLaunchKernelEx(&launch, dependent, data.get()));
  CHECK(cudaStreamSynchronize(launch.stream));
  data.print("data");
}

}  // namespace

int main(int argc, char** argv) {
  return run_mode(argc, argv, {{"tensor_map", tensor_map}, {"dependent_launch", dependent_launch}});
}
