// Ways to wait, allocate and set limits, chosen by the first argument. Nothing is checked.
#include <cstdio>
#include <cstring>

__global__ void add(int* x) { atomicAdd(x, 1); }
__global__ void wild(int* x, long at) { x[at] = 1; }
__global__ void take(int* served) { atomicAdd(served, malloc(64 << 10) != nullptr); }
__global__ void tile(int* x) { extern __shared__ int words[]; *x = words[*x]; }
__global__ void dump(const char* text) { printf("%d %s\n", threadIdx.x, text); }

__device__ int twice(int x) { return 2 * x; }
__device__ int negate(int x) { return -x; }
__device__ int (*operations[])(int) = {twice, negate};
__global__ void table(int* x, long at) {
    volatile int fixed[1024];
    for (int i = 0; i < 1024; ++i) fixed[i] = i;
    x[at] = operations[*x & 1](fixed[*x & 1023]);
}

int main(int, char** words) {
    auto is = [&](const char* habit) { return !strcmp(words[1], habit); };
    int *x, result = 0;
    cudaMalloc(&x, 4096);
    cudaMemset(x, 0, 4096);
    if (is("event") || is("event-then-fault")) {
        cudaStream_t stream;
        cudaEvent_t done;
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        cudaEventCreate(&done);
        add<<<1, 32, 0, stream>>>(x);
        cudaEventRecord(done, stream);
        cudaEventSynchronize(done);
        if (is("event")) return 0;
        wild<<<1, 1, 0, stream>>>(x, 1L << 40);
        cudaStreamSynchronize(stream);
    }
    if (is("blocking") || is("join")) {
        cudaStream_t stream;
        cudaEvent_t done;
        cudaStreamCreateWithFlags(&stream, is("join") ? cudaStreamNonBlocking : cudaStreamDefault);
        cudaEventCreate(&done);
        add<<<1, 32, 0, stream>>>(x);
        cudaEventRecord(done, stream);
        if (is("join")) cudaStreamWaitEvent(0, done);
    }
    if (is("capture")) {
        cudaStream_t stream;
        cudaGraph_t graph;
        cudaGraphExec_t ready;
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        add<<<1, 32>>>(x + 1);
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        add<<<1, 32, 0, stream>>>(x);
        cudaMemcpy(x + 2, &result, sizeof result, cudaMemcpyDefault);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&ready, graph, 0);
        cudaGraphLaunch(ready, 0);
    }
    if (is("2d-copy")) {
        add<<<1, 32>>>(x);
        return cudaMemcpy2D(&result, 4, x, 4, 4, 1, cudaMemcpyDeviceToHost);
    }
    if (is("any-copy") || is("no-wait")) {
        add<<<1, 32>>>(x);
        return is("any-copy") ? cudaMemcpy(&result, x, sizeof result, cudaMemcpyDefault) : 0;
    }
    if (is("unset-pointer") || is("fallback")) {
        int* huge = nullptr;
        cudaMalloc(&huge, 1UL << 40);
        add<<<1, 32>>>(is("fallback") ? x : huge);
    }
    if (is("pool-too-large")) return cudaMallocAsync(&x, 1UL << 40, 0) != cudaSuccess;
    if (is("copy-overruns")) {
        static char host[8 << 20];
        return cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice) != cudaSuccess;
    }
    if (is("late-heap")) {
        take<<<1, 1>>>(x);
        cudaDeviceSynchronize();
        cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 << 20);
        take<<<1, 255>>>(x);
    }
    if (is("short-opt-in")) {
        cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10);
        tile<<<1, 32, 96 << 10>>>(x);
    }
    if (is("long-strings")) {
        cudaMemset(x + 1, 'A', 2000);
        dump<<<32, 256>>>((char*)(x + 1));
    }
    if (is("fixed-frame")) table<<<1, 1>>>(x, 1L << 40);
    cudaMemcpy(&result, x, sizeof result, cudaMemcpyDeviceToHost);
    printf("result %d\n", result);
    return is("fallback");
}
