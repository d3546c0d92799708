// One way to fail for each argument, among kernels that are innocent.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

__global__ void fill(int* out) { out[threadIdx.x] = 1; }
__global__ void allocates(int** out) { *out = (int*)malloc(16); }
__global__ void wild(int* out, long far) {
    out[far] = 1;  // the wild store
}
__global__ void misaligned(char* out) { *(int*)(out + 1) = 1; }
__global__ void checks(int* in) {
    assert(*in == 42);  // the assert
}
__global__ void spins(volatile int* flag) { while (*flag != 42) {} }
__global__ void naps(long cycles) { for (long start = clock64(); clock64() - start < cycles;) {} }
__global__ void trips(long cycles, int* out, long far) {
    for (long start = clock64(); clock64() - start < cycles;) {}
    out[far] = 1;  // the late store
}
__device__ __noinline__ int down(int n) {
    volatile int frame[32];
    frame[n & 31] = n;
    return n ? down(n - 1) + frame[1] : 0;
}
__global__ void deep(int* out, long far) {
    int sum = down(40);
    out[far] = sum;  // the store after the recursion
}

const long FAR = 1L << 40, TENTH_OF_A_SECOND = 200000000;

int main(int, char** words) {
    auto is = [&](const char* name) { return !strcmp(words[1], name); };
    int *data, **pointers;
    cudaMalloc(&data, 4096);
    cudaMalloc(&pointers, 8);
    cudaStream_t one, other;
    cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    cudaEvent_t event;
    cudaEventCreate(&event);
    // Each kernel is loaded first, since a load waits for running kernels.
    naps<<<1, 1>>>(0);
    trips<<<1, 1>>>(0, data, 0);
    allocates<<<1, 1>>>(pointers);
    // The number of launches differs from run to run.
    for (int i = 0, n = is("varying") ? getpid() % 50 : 7; i < n; ++i) fill<<<1, 32>>>(data);
    cudaDeviceSynchronize();

    if (is("wild") || is("varying")) {
        wild<<<1, 32>>>(data, 0);  // an innocent launch of the same kernel
        wild<<<2, 64>>>(data, FAR);  // the wild launch
    }
    if (is("misaligned")) misaligned<<<1, 1>>>((char*)data);
    if (is("assert")) checks<<<1, 1>>>(data);
    if (is("hang")) spins<<<1, 1>>>(data);  // the endless launch
    if (is("deep")) deep<<<1, 1>>>(data, FAR);
    if (is("refused") || is("refused-wild")) fill<<<1, 2048>>>(data);  // the refused launch
    if (is("refused-wild")) wild<<<1, 1>>>(data, FAR);
    if (is("concurrent")) {
        naps<<<1, 1, 0, other>>>(5 * TENTH_OF_A_SECOND);
        trips<<<1, 1, 0, one>>>(TENTH_OF_A_SECOND, data, FAR);  // the concurrent launch
    }
    if (is("joined")) {
        trips<<<1, 1, 0, one>>>(TENTH_OF_A_SECOND, data, FAR);
        cudaEventRecord(event, one);
        cudaStreamWaitEvent(other, event);
        fill<<<1, 32, 0, other>>>(data);
    }
    if (is("swapped")) {  // a graph whose only node is given another kernel
        cudaGraph_t graph;
        cudaGraphNode_t node;
        cudaGraphExec_t executable;
        long cycles = TENTH_OF_A_SECOND, far = FAR;
        void *first[] = {&cycles}, *second[] = {&data, &far};
        cudaKernelNodeParams parameters = {(void*)naps, 1, 1, 0, first};
        cudaGraphCreate(&graph, 0);
        cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters);
        cudaGraphInstantiate(&executable, graph);
        cudaGraphLaunch(executable, one);
        cudaStreamSynchronize(one);
        parameters = {(void*)wild, 1, 1, 0, second};
        cudaGraphExecKernelNodeSetParams(executable, node, &parameters);
        cudaGraphLaunch(executable, one);
        return cudaStreamSynchronize(one) != cudaSuccess;
    }
    if (is("host-hang")) {
        cudaStreamCreate(&one);
        cudaLaunchHostFunc(one, [](void*) { pause(); }, nullptr);
    }
    if (is("unawaited")) {
        trips<<<1, 1, 0, one>>>(TENTH_OF_A_SECOND, data, FAR);
        fill<<<1, 32, 0, other>>>(data);
        return cudaStreamSynchronize(other);
    }
    if (is("graph") || is("healthy-graph")) {
        cudaGraphExec_t executable = nullptr;
        for (int round = 0; round < 2; ++round) {
            cudaGraph_t graph;
            cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal);
            fill<<<1, 32, 0, one>>>(data);
            wild<<<1, 1, 0, one>>>(data, 0);
            wild<<<3, 1, 0, one>>>(data, round && is("graph") ? FAR : 0);  // the captured launch
            naps<<<1, 1, 0, one>>>(1000);
            cudaStreamEndCapture(one, &graph);
            size_t nodes;
            cudaGraphGetNodes(graph, nullptr, &nodes);
            cudaGraphExecUpdateResultInfo info;
            int code = round ? cudaGraphExecUpdate(executable, graph, &info)
                             : cudaGraphInstantiate(&executable, graph);
            printf("%zu nodes, code %d\n", nodes, code);
            cudaGraphLaunch(executable, one);  // the graph's launch
            cudaStreamSynchronize(one);
        }
    } else if (!is("concurrent") && !is("joined")) {
        for (int i = 0; i < 20; ++i) fill<<<1, 32>>>(data);
    }
    return cudaDeviceSynchronize() != cudaSuccess;
}
