// The program behind tests/data/capture-format-1.capture.
#include <cmath>

__constant__ float offset;
struct Image { const float* in; float* out; int width; };

__global__ void scale(Image image, float by) {
    int x = threadIdx.x;
    if (x < image.width) image.out[x] = by * image.in[x] + offset;
}

int main() {
    float values[64], one = 1, *in, *out;
    for (int x = 0; x < 64; ++x) values[x] = x == 3 ? NAN : x;
    cudaMalloc(&in, sizeof values), cudaMalloc(&out, sizeof values);
    cudaMemcpy(in, values, sizeof values, cudaMemcpyDefault);
    cudaMemset(out, 0, sizeof values);
    cudaMemcpyToSymbol(offset, &one, sizeof one);
    scale<<<1, 64>>>({in, out, 48}, 0.5f);
    return cudaDeviceSynchronize();
}
