extern "C" __global__ void small() {}
