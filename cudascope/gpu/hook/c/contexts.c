// Gives each new context its limits, and its pages for marks and for the probes' counters.
#include "hook.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { LIMITS = 7, ATTRIBUTES = 160, PAGE_BYTES = 65536 };

Context contexts[MOST_CONTEXTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Finds the hook's record of a context. Returns NULL for a green context, or for any other that
// `context_created` could not set up.
Context* context_of(CUcontext handle) {
    for (Context* each = contexts; handle && each < contexts + MOST_CONTEXTS; ++each)
        if (each->handle == handle) return each;
    return NULL;
}

CUdevice device_of(CUcontext handle) {
    Context* context = context_of(handle);
    return context ? context->device : 0;
}

// Reads the value that the user gave for a limit. Returns false if they gave none.
static bool given(CUlimit limit, size_t* value) {
    char name[32];
    snprintf(name, sizeof name, "CUDASCOPE_LIMIT_%d", limit);
    const char* text = getenv(name);
    if (text) *value = strtoull(text, NULL, 10);
    return text != NULL;
}

// Sets the user's value for a limit, if there is one, and records the value now in effect.
static void set_and_read_back(CUlimit limit, CUdevice device) {
    size_t value;
    CUresult result = given(limit, &value) ? driver.cuCtxSetLimit(limit, value) : CUDA_SUCCESS;
    if (result) record("refused-limit\t%d\t%d", limit, result);
    if (!driver.cuCtxGetLimit(&value, limit)) record("limit\t%d\t%zu\t%d", limit, value, device);
}

// Records the name, memory and attributes of the current context's GPU.
static void describe_device(CUdevice device) {
    size_t free_memory, memory;
    if (driver.cuMemGetInfo(&free_memory, &memory)) return;
    char name[256] = "", values[ATTRIBUTES * 20] = "", *end = values;
    driver.cuDeviceGetName(name, sizeof name, device);
    for (int attribute = 1, value; attribute < ATTRIBUTES; ++attribute) {
        if (!driver.cuDeviceGetAttribute(&value, attribute, device))
            end += sprintf(end, "%d=%d ", attribute, value);
    }
    record("context\t%d\t%s\t%zu\t%zu\t%s", device, name, memory, free_memory, values);
}

// Lets the current context's GPU write to a page, which is allocated on first use. Returns false if
// that allocation fails. The page is host memory, so it outlives a fault and a reset. Contexts
// can't share a page, since the driver unmaps it when the context that registered it is destroyed.
static bool map_page(Page* page, void* wanted_address) {
    if (!page->on_host) {
        void* made = mmap(wanted_address, PAGE_BYTES, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (made == MAP_FAILED) return false;
        page->on_host = made;
    }
    unsigned flags = CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE;
    if (driver.cuMemHostRegister(page->on_host, PAGE_BYTES, flags) ||
        driver.cuMemHostGetDevicePointer(&page->on_device, page->on_host, 0))
        page->on_device = 0;
    return true;
}

// Records a new context's GPU, sets its limits, and gives it a slot in `contexts`. A green context
// is skipped, since it can't be made current during its creation. That does no harm: it shares its
// primary context's limits, code and memory.
void context_created(CUcontext handle) {
    if (driver.cuCtxPushCurrent(handle)) return;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // another thread may be capturing
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    CUdevice device = 0;
    driver.cuCtxGetDevice(&device);
    describe_device(device);
    for (int limit = 0; limit < LIMITS; ++limit) set_and_read_back(limit, device);

    pthread_mutex_lock(&lock);
    Context* slot = contexts;
    while (slot < contexts + MOST_CONTEXTS && slot->handle) ++slot;
    if (slot < contexts + MOST_CONTEXTS && map_page(&slot->marks, NULL) &&
        map_page(&slot->counters, (void*)COUNTERS_ADDRESS)) {
        slot->device = device;
        slot->handle = handle;
    }
    pthread_mutex_unlock(&lock);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    driver.cuCtxPopCurrent(&handle);
}

void context_destroyed(CUcontext handle) {
    Context* context = context_of(handle);
    if (context) context->handle = NULL;
}

// Records the program's own call to set a limit, and then puts the user's value back.
void program_set_limit(CUlimit limit, size_t value, CUresult result) {
    record("own-limit\t%d\t%zu\t%d\t%lu", limit, value, result, launches_so_far());
    CUdevice device;
    // If the call was refused, the user's value still holds. Setting it again could fail, since
    // some limits lock at first use.
    if (!result && !driver.cuCtxGetDevice(&device)) set_and_read_back(limit, device);
}
