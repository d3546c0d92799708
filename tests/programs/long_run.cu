// Makes a million allocations and ten million launches, and prints its memory after each tenth.
#include <cstdio>
#include <unistd.h>

__global__ void touch(float* memory, int launch) {}

long resident_bytes() {
    long pages = 0;
    FILE* file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%*d %ld", &pages) != 1) pages = -1;
    fclose(file);
    return pages * getpagesize();
}

int main() {
    float *kept, *memory;
    cudaMalloc(&kept, 256);  // keeps the driver's block, so that the other allocations are quick
    for (int tenth = 0; tenth < 10; ++tenth) {
        for (int count = 0; count < 100000; ++count) {
            cudaMalloc(&memory, 256);
            cudaFree(memory);
        }
        for (int launch = 0; launch < 1000000; ++launch) touch<<<1, 32>>>(kept, launch);
        fprintf(stderr, "%ld MiB held\n", resident_bytes() >> 20);
    }
    return cudaDeviceSynchronize();
}
