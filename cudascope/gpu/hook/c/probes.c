// The probes' counters: a page for each context, which its GPU writes to.
#include "hook.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VARIABLES = 64 };

_Atomic bool has_probes;
static _Atomic bool unmappable;
static CUdeviceptr written[VARIABLES];  // the probes' variables that already point to their page
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

// Copies each context's counters into the totals. `synchronised` means that the host has just
// waited for the GPU, which empties the printf buffer.
void collect_counters(bool synchronised) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t printfs_at_last_sync[MOST_CONTEXTS];
    if (!has_probes) return;
    pthread_mutex_lock(&lock);
    for (int at = 0; at < MOST_CONTEXTS && contexts[at].counters.on_host; ++at) {
        memcpy(totals->counters[at], contexts[at].counters.on_host, sizeof totals->counters[at]);
        uint64_t burst = totals->counters[at][PRINTFS_SLOT] - printfs_at_last_sync[at];
        if (burst > totals->most_printfs_between_syncs) totals->most_printfs_between_syncs = burst;
        if (synchronised) printfs_at_last_sync[at] += burst;
    }
    pthread_mutex_unlock(&lock);
}

static void give_up(void) {
    record("broken\tthe probes' counters could not be mapped");
    _exit(EXIT_FAILURE);  // the first probe would fault, and the program would be blamed
}

// Ends the program if it has probes and a new context's counters could not be mapped. Every context
// needs them, since a module with probes may be loaded at any time.
void check_counters(CUcontext created) {
    Context* context = context_of(created);
    if (context && !context->counters.on_device) unmappable = true;
    if (unmappable && has_probes) give_up();
    pthread_mutex_lock(&writing);
    memset(written, 0, sizeof written);  // a new context loads its code afresh
    pthread_mutex_unlock(&writing);
}

bool start_using_counters(void) { return has_probes = !unmappable; }

// Sets a device variable to an address. It uses a stream of its own, so that it neither waits for
// the program's work nor joins a capture.
static CUresult write_address(CUdeviceptr variable, CUdeviceptr on_device) {
    CUstream stream;
    CUresult result = driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    if (result) return result;
    result = driver.cuMemcpyHtoDAsync(variable, &on_device, sizeof on_device, stream);
    if (!result) result = driver.cuStreamSynchronize(stream);
    driver.cuStreamDestroy(stream);
    return result;
}

// Tells the probes in a kernel's module where this context's counters are. That is needed only if
// they are not at the compiled-in COUNTERS_ADDRESS. A second context's counters are elsewhere, and
// so are all counters on systems where host and device addresses differ, such as WSL2.
void point_probes_at_counters(void* kernel, CUcontext current) {
    Context* context = kernel ? context_of(current) : NULL;
    if (!context || context->counters.on_device == COUNTERS_ADDRESS) return;
    // Relaxed mode keeps these calls from invalidating a graph capture.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    CUfunction function = function_of(kernel);
    CUmodule module;
    CUdeviceptr variable;
    // A library's kernels have no probes, and so no such variable.
    if (function && !driver.cuFuncGetModule(&module, function) &&
        !driver.cuModuleGetGlobal(&variable, NULL, module, COUNTERS_SYMBOL)) {
        pthread_mutex_lock(&writing);
        CUdeviceptr* known = &written[hash(NULL, variable) % VARIABLES];
        CUresult result = *known == variable ? CUDA_SUCCESS
                                             : write_address(variable, context->counters.on_device);
        if (!result) *known = variable;
        pthread_mutex_unlock(&writing);
        if (result && !is_sticky(result)) give_up();  // after a fault, the launch will fail anyway
    }
    driver.cuThreadExchangeStreamCaptureMode(&mode);
}

// Records the stack limit after a kernel's first launch, since the driver raises the limit to fit
// the kernel's frame. The stack use that the probes measure is compared with this raised limit.
void note_grown_stack(uint32_t kernel) {
    static _Atomic bool launched_before[MOST_KERNELS];
    static _Atomic size_t largest;
    size_t value;
    if (atomic_exchange(&launched_before[kernel], true)) return;
    if (!driver.cuCtxGetLimit(&value, CU_LIMIT_STACK_SIZE) && value > largest)
        record("stack\t%zu", largest = value);
}
