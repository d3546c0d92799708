// Launches to capture and replay. The program's argument picks one, and it prints a checksum.
#include <cstdio>
#include <cstring>
#include <vector>

#ifndef OFFSET
#define OFFSET 0
#endif

__constant__ float weights[4];
__device__ float bias = 1 + OFFSET;
__device__ int calls;
struct Rows { float** rows; float* out; int n; };

__global__ void weigh(Rows p, float by) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0) ++calls;
    if (i < p.n) p.out[i] = by * (weights[0] * p.rows[0][i] + weights[1] * p.rows[1][i]) + bias;
}
__global__ void twice(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * in[i] + (i == 7 ? OFFSET : 0);  // the doubling
}
__global__ void twice_more(float* out) { out[threadIdx.x] *= 2; }
__global__ void total(const float* in, float* out) {
    atomicAdd(out + threadIdx.x % 4, in[blockIdx.x * blockDim.x + threadIdx.x] / 3);
}
// It is right only with 128 + 2 threads in a block.
__global__ void blur(const float* in, float* out, int n) {
    __shared__ float tile[130];
    int t = threadIdx.x, x = blockIdx.x * 128 + t;
    if (t < 130) tile[t] = in[max(0, min(x - 1, n - 1))];
    __syncthreads();
    if (t < 128 && x < n) out[x] = tile[t] + tile[t + 1] + tile[t + 2];
}
__global__ void racy(const float* in, float* out) {
    __shared__ float tile[256];
    tile[threadIdx.x] = in[0];  // the racing store
    out[threadIdx.x] = tile[255 - threadIdx.x] == 12345.678f;
}
__global__ void far(const float* x, float* out, long step) {
    long i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = x[i + step];  // the far read
}
__device__ __noinline__ int depth_of(int n) {
    volatile int frame[16];
    frame[n % 16] = n;
    return n ? depth_of(n - 1) + frame[n % 16] : 0;
}
__global__ void deep(float* out, int n) { out[threadIdx.x] = depth_of(n); }
struct Shape { __device__ virtual float area() const { return 3; } };
__global__ void make(Shape** at) { *at = new Shape; }
__global__ void use(Shape** at, float* out) { out[threadIdx.x] = (*at)->area(); }
__global__ void sample(cudaTextureObject_t from, float* out) {
    out[threadIdx.x] = tex1Dfetch<float>(from, threadIdx.x);
}
__global__ void spin(volatile float* out) { while (out[0] == 0) {} }

int main(int, char** words) {
    auto is = [&](const char* name) { return !strcmp(words[1], name); };
    const int n = 1 << 20, bytes = n * 4;
    std::vector<float> host(n);
    for (int i = 0; i < n; ++i) host[i] = i % 1000;
    float *in, *other, *out;
    void** slots;
    if (is("pool")) cudaMallocAsync(&in, bytes, 0);
    else if (is("pinned")) cudaMallocHost(&in, bytes);
    else cudaMalloc(&in, bytes);
    cudaMalloc(&other, bytes), cudaMalloc(&out, bytes), cudaMalloc(&slots, 16);
    cudaMemcpy(in, host.data(), bytes, cudaMemcpyDefault);
    cudaMemcpy(other, host.data(), bytes, cudaMemcpyDefault);
    cudaMemset(out, 0, bytes);

    if (is("nested")) {
        float given[] = {2, 3, 0, 0}, *rows[] = {in, other};
        cudaMemcpyToSymbol(weights, given, sizeof given);
        cudaMemcpy(slots, rows, sizeof rows, cudaMemcpyDefault);
        for (int by = 1; by <= 3; ++by) weigh<<<n / 256, 256>>>({(float**)slots, out, n}, by);
    } else if (is("heap")) {
        make<<<1, 1>>>((Shape**)slots);
        use<<<1, 32>>>((Shape**)slots, out);
    } else if (is("texture")) {
        cudaResourceDesc resource = {cudaResourceTypeLinear};
        resource.res.linear = {in, cudaCreateChannelDesc<float>(), bytes};
        cudaTextureDesc how = {};
        cudaTextureObject_t texture;
        cudaCreateTextureObject(&texture, &resource, &how, nullptr);
        sample<<<1, 32>>>(texture, out);
        twice<<<n / 256, 256>>>(in, out, n);
    }
    else if (is("total")) total<<<n / 256, 256>>>(in, out);
    else if (is("blur")) blur<<<n / 128, 130>>>(in, out, n);
    else if (is("racy")) racy<<<1, 256>>>(in, out);
    else if (is("far")) far<<<n / 256, 256>>>(in, out, 1L << 28);
    else if (is("near")) far<<<n / 256, 256>>>(out, other, 0), far<<<1, 32>>>((float*)slots, out, 0);
    else if (is("deep")) deep<<<1, 32>>>(out, 200);
    else if (is("spin")) spin<<<1, 32>>>(out);
    else twice_more<<<1, 32>>>(out), twice<<<n / 256, 256>>>(in, out, n);  // the launch

    double sum = 0;
    int code = cudaMemcpy(host.data(), out, bytes, cudaMemcpyDefault);
    for (float each : host) sum += each;
    printf("sum %.0f\n", sum);
    return code != 0;
}
