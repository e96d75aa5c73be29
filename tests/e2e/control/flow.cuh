template <typename T>
__device__ __forceinline__ T blend(T a, T b) {
  T product = a * b;   // @blend_product
  return product + a;  // @blend_sum
}  // @blend_end
