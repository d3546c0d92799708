// Uses a known amount of heap, or with -DSTACK, recurses as deep as its argument says.
#include <cstdlib>
#include <initializer_list>

#ifdef STACK
#include "../../cudascope/examples/recursion.cu"
#else
__device__ void* kept[256];
__global__ void take(int bytes) { kept[threadIdx.x] = malloc(bytes); }
__global__ void give() { free(kept[threadIdx.x]); }
#endif

int main(int, char** words) {
#ifdef STACK
    int* out;
    cudaMalloc(&out, 32 * sizeof(int));
    descend<<<1, 32>>>(atoi(words[1]), out);
#else
    for (int bytes : {1024, 4096, 2048}) take<<<1, 256>>>(bytes), give<<<1, 256>>>();
#endif
    return cudaDeviceSynchronize() != cudaSuccess;
}
