// The driver calls that the scripts and the hook make. Those that a script makes go to CUPTI too.
#include "fake.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "settings.h"  // written by the test

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread CUcontext stack[8];  // of current contexts
static __thread int top;
static __thread CUstreamCaptureMode capture_mode;
static int captures;

#define CURRENT stack[top]
#define GIVE(place, value) (*(place) = (value), CUDA_SUCCESS)
#define LOCKED(expression)                            \
    ({                                                \
        pthread_mutex_lock(&lock);                    \
        __typeof__(expression) answer = (expression); \
        pthread_mutex_unlock(&lock);                  \
        answer;                                       \
    })

// Evaluates `action` between CUPTI's two callbacks. The last arguments are the call's parameters.
#define REPORTED_AS(name, type, symbol, action, ...)                                     \
    ({                                                                                   \
        type parameters = {__VA_ARGS__};                                                 \
        CUresult result = CUDA_SUCCESS;                                                  \
        CUpti_CallbackData call = {CUPTI_API_ENTER, name, &parameters, &result, symbol}; \
        CUpti_CallbackId id = callback_id(name);                                         \
        call.context = CURRENT;                                                          \
        report(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);                                   \
        result = (action);                                                               \
        call.callbackSite = CUPTI_API_EXIT;                                              \
        report(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);                                   \
        result;                                                                          \
    })
#define REPORTED(name, action, ...) REPORTED_AS(#name, name##_params, NULL, action, __VA_ARGS__)

static void report_resource(CUpti_CallbackId id, CUcontext context, void* descriptor) {
    CUpti_ResourceData data = {.context = context, .resourceDescriptor = descriptor};
    report(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

// Devices. Each has its own name, memory and default limits.

CUresult cuInit(unsigned flags) {
    void* hook = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    if (!hook) misuse(dlerror());
    ((int (*)(void))dlsym(hook, "InitializeInjection"))();
    printf("queue scale: %s\n", getenv("CUDA_SCALE_LAUNCH_QUEUES") ?: "unset");
    report_resource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, NULL, NULL);
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return GIVE(version, 13000); }

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
    snprintf(name, size, "Card %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    static const int KNOWN[][2] = {ATTRIBUTES};
    for (size_t at = 0; device < DEVICES && at < sizeof KNOWN / sizeof *KNOWN; ++at)
        if (KNOWN[at][0] == (int)attribute) return GIVE(value, KNOWN[at][1]);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    return GIVE(free, *total = (CURRENT->device + 1ull) << 30);
}

// Contexts

static CUresult start_context(CUcontext context, CUdevice device) {
    *context = (struct CUctx_st){device, true, .counters = COUNTERS_ADDRESS};
    for (int limit = 0; limit < LIMITS; ++limit) context->limits[limit] = 1024 * (device + 1);
    context->legacy = new_stream(context, 0, true);
    return CUDA_SUCCESS;
}

static CUresult retain(CUcontext context, CUdevice device) {
    if (context->is_alive) return CUDA_SUCCESS;
    LOCKED(start_context(context, device));
    report_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context, NULL);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    *context = &contexts[device];
    return REPORTED(cuDevicePrimaryCtxRetain, retain(*context, device), context, device);
}

static CUresult end_context(CUcontext context) {
    for (size_t at = 0; at < stream_count; ++at) {
        if (streams[at]->context != context) continue;
        streams[at]->finished = streams[at]->queued;
        streams[at]->is_destroyed = true;
    }
    memset(context->pages, 0, sizeof context->pages);
    context->is_alive = false;
    return CUDA_SUCCESS;
}

static CUresult reset(CUcontext context) {
    report_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, NULL);
    return LOCKED(end_context(context));
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    return REPORTED(cuDevicePrimaryCtxReset_v2, reset(&contexts[device]), device);
}

CUresult cuCtxSetCurrent(CUcontext context) { return GIVE(&CURRENT, context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return GIVE(context, CURRENT); }
CUresult cuCtxPopCurrent(CUcontext* context) { return GIVE(context, stack[top--]); }
CUresult cuCtxGetDevice(CUdevice* device) { return GIVE(device, CURRENT->device); }
CUresult cuCtxGetLimit(size_t* value, CUlimit limit) { return GIVE(value, CURRENT->limits[limit]); }

CUresult cuCtxPushCurrent(CUcontext context) {
    if (!context->is_alive) misuse("a destroyed context");
    return GIVE(&stack[++top], context);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
    return REPORTED(cuCtxSetLimit, GIVE(&CURRENT->limits[limit], value), limit, value);
}

static CUresult finish_context(CUcontext context) {
    for (size_t at = 0; at < stream_count; ++at)
        if (streams[at]->context == context)
            finish_up_to((Place){streams[at], streams[at]->queued});
    return context->fault;
}

CUresult cuCtxSynchronize(void) {
    return REPORTED_AS("cuCtxSynchronize", int, NULL, LOCKED(finish_context(CURRENT)), 0);
}

void fake_fault(void) { LOCKED(CURRENT->fault = CUDA_ERROR_ILLEGAL_ADDRESS); }

// Like the real driver, it prints an assert in pieces.
void fake_assert(const char* place, const char* condition) {
    fprintf(stderr, "%s: void k(): block: [%d,0,0], thread: [0,0,0] ", place, 0);
    fputs("Assertion `", stderr);
    fprintf(stderr, "%s` failed.\n", condition);
    LOCKED(CURRENT->fault = CUDA_ERROR_ASSERT);
}

// Memory

static CUresult register_page(CUdeviceptr page) {
    for (int device = 0; device < DEVICES; ++device)
        for (int at = 0; at < PAGES; ++at)
            if (contexts[device].pages[at] == page)
                return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    for (int at = 0; at < PAGES; ++at)
        if (!CURRENT->pages[at]) return GIVE(&CURRENT->pages[at], page);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemHostRegister(void* page, size_t size, unsigned flags) {
    return LOCKED(register_page((CUdeviceptr)page));
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* on_device, void* on_host, unsigned flags) {
    return GIVE(on_device, (CUdeviceptr)on_host);
}

// A GPU's addresses are those that the host can't read, here all from one unmapped range. Only the
// start of it has contents.
static const CUdeviceptr GPU_START = 0x500000000000;
static char contents[64 << 20];

void* fake_on_host(CUdeviceptr address) {
    return address - GPU_START < sizeof contents ? contents + (address - GPU_START) : (void*)address;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    return memcpy(fake_on_host(to), fake_on_host(from), size), CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr* address, size_t size) {
    static _Atomic CUdeviceptr next = 0x500000000000;
    return size >> 40 ? CUDA_ERROR_OUT_OF_MEMORY : GIVE(address, (next += size) - size);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
    return REPORTED(cuMemAlloc_v2, allocate(address, size), address, size);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
    return REPORTED(cuMemAllocManaged, allocate(address, size), address, size, flags);
}

CUresult cuMemFree(CUdeviceptr address) { return REPORTED(cuMemFree_v2, CUDA_SUCCESS, address); }

CUresult cuMemFreeHost(void* p) { return REPORTED(cuMemFreeHost, CUDA_ERROR_INVALID_VALUE, p); }

CUresult cuMemPoolImportPointer(CUdeviceptr* address, CUmemoryPool pool,
                                CUmemPoolPtrExportData* data) {
    return REPORTED(cuMemPoolImportPointer, CUDA_SUCCESS, address, pool, data);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    return REPORTED(cuMemFreeAsync, CUDA_SUCCESS, address, stream);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* list, size_t n) {
    return REPORTED(cuMemSetAccess, CUDA_SUCCESS, address, size, list, n);
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* list, size_t n) {
    return REPORTED(cuMemPoolSetAccess, CUDA_SUCCESS, pool, list, n);
}

// Streams and events

static CUstream named(CUstream handle) {
    CUstream stream = !handle || handle == CU_STREAM_LEGACY ? CURRENT->legacy : handle;
    if (stream->is_destroyed) misuse("a destroyed stream");
    return stream;
}

static Place end_of(CUstream handle) { return (Place){named(handle), named(handle)->queued}; }

#define QUEUED(stream, ...) LOCKED(enqueue(named(stream), (Operation){__VA_ARGS__}))

CUstream fake_stream(int label, bool is_blocking) {
    return LOCKED(new_stream(CURRENT, label, is_blocking));
}

void fake_finish(CUstream stream) { LOCKED((finish_next(named(stream)), 0)); }
unsigned fake_queries_of(CUstream stream) { return named(stream)->queries; }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    return GIVE(stream, fake_stream(-1, !flags));
}

CUresult cuStreamDestroy(CUstream stream) {
    return REPORTED(cuStreamDestroy_v2, LOCKED(GIVE(&stream->is_destroyed, true)), stream);
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
    return GIVE(flags, named(stream)->is_blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
    return GIVE(context, named(stream)->context);
}

// Any thread's query spoils a capture in the default mode, unless that thread has opted out.
static void check_query_is_allowed(void) {
    if (captures && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) misuse("a query in a capture");
}

static CUresult query_stream(CUstream stream) {
    check_query_is_allowed();
    if (stream->capture) misuse("a query of a stream that is being captured");
    ++stream->queries;
    return stream->context->fault ?: is_idle(stream) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult query_event(Place place) {
    check_query_is_allowed();
    if (!place.stream->context->is_alive) misuse("an event of a destroyed context");
    return place.stream->context->fault ?: is_reached(place) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult await(Place place) {
    finish_up_to(place);
    return place.stream->context->fault;
}

static CUresult record_event(CUevent event, CUstream stream) {
    CUresult result = enqueue(stream, (Operation){event->is_checkpoint ? CHECKPOINT : EVENT});
    if (!result) event->place = end_of(stream);
    return result;
}

CUresult cuStreamQuery(CUstream stream) {
    return REPORTED(cuStreamQuery, LOCKED(query_stream(named(stream))), stream);
}

CUresult cuStreamSynchronize(CUstream stream) {
    return REPORTED(cuStreamSynchronize, LOCKED(await(end_of(stream))), stream);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    *event = calloc(1, sizeof **event);
    return GIVE(&(*event)->is_checkpoint,
                flags == CU_EVENT_DISABLE_TIMING);  // a script's are timed
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return REPORTED(cuEventRecord, LOCKED(record_event(event, named(stream))), event, stream);
}

CUresult cuEventQuery(CUevent event) {
    return REPORTED(cuEventQuery, LOCKED(query_event(event->place)), event);
}

CUresult cuEventSynchronize(CUevent event) {
    return REPORTED(cuEventSynchronize, LOCKED(await(event->place)), event);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    return REPORTED(cuStreamWaitEvent, QUEUED(stream, WAIT, .awaited = event->place), stream, event,
                    flags);
}

// Work

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                              unsigned flags) {
    if (flags) misuse("a mark with no memory barrier");
    return QUEUED(stream, MARK, .address = address, .value = value);
}

// What each kernel does to memory. It is done at the launch, though the kernel ends later.
void (*fake_effect)(void);

static CUresult launch(CUstream stream, const char* name) {
    if (fake_effect) fake_effect();
    return QUEUED(stream, KERNEL, name);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction kernel, void** arguments,
                          void** extra) {
    const char* name = (const char*)kernel;
    bool fits = config->blockDimX <= 1024;
    return REPORTED_AS("cuLaunchKernelEx", cuLaunchKernelEx_params, name,
                       fits ? launch(config->hStream, name) : CUDA_ERROR_INVALID_VALUE,
                       config, kernel, arguments, extra);
}

// A thread's function that launches as PyTorch's autograd does: with no Python on its stack.
void* fake_autograd_thread(void* context) {
    prctl(PR_SET_NAME, "pt_autograd_0");
    cuCtxSetCurrent(context);
    usleep(200000);  // for the caller to start waiting
    cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 32, 1, 1}, (CUfunction) "gradient", NULL, NULL);
    return NULL;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return REPORTED(cuMemcpyDtoDAsync_v2, to ? QUEUED(stream, COPY) : CUDA_ERROR_INVALID_VALUE, to,
                    from, size, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    return REPORTED(cuMemsetD32Async, QUEUED(stream, MEMSET), to, value, count, stream);
}

// Only the hook calls it, to set the probes' variable.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
    memcpy((void*)to, from, size);
    return CUDA_SUCCESS;
}

// Code. An image is either the runtime's wrapper of a fatbin, or text that stands for a cubin.

static CUresult load(CUlibrary* library, const char* image) {
    const char* cubin = *(const int*)image == WRAPPER_MAGIC ? "original" : image;
    CUpti_ModuleResourceData module = {1, strlen(cubin), cubin};
    printf("loaded: %s\n", cubin);
    report_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, CURRENT, &module);
    return GIVE(library, (CUlibrary)cubin);
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* jit_options,
                           void** jit_values, unsigned jit_count, CUlibraryOption* options,
                           void** values, unsigned count) {
    return REPORTED(cuLibraryLoadData, load(library, parameters.code), library, code);
}

// A real cubin, whose kernels then have this many registers, and one variable at this address.
static int registers = 32;
static const char* variable_name = "";
static CUdeviceptr variable_address;

void fake_load(const char* cubin, size_t size, int their_registers, const char* variable) {
    registers = their_registers, variable_name = strdup(variable);
    allocate(&variable_address, 256);
    report_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, CURRENT,
                    &(CUpti_ModuleResourceData){1, size, cubin});
}

CUresult cuLibraryUnload(CUlibrary library) { return CUDA_SUCCESS; }
CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) { return GIVE(module, NULL); }
CUresult cuFuncGetModule(CUmodule* module, CUfunction kernel) { return GIVE(module, NULL); }
CUresult cuFuncGetName(const char** name, CUfunction kernel) { return GIVE(name, (char*)kernel); }

CUresult cuModuleGetGlobal(CUdeviceptr* variable, size_t* size, CUmodule module, const char* name) {
    if (!strcmp(name, variable_name)) return GIVE(variable, variable_address);
    if (strcmp(name, COUNTERS_SYMBOL)) return CUDA_ERROR_NOT_FOUND;
    return GIVE(variable, (CUdeviceptr)&CURRENT->counters);
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction kernel) {
    if (attribute == CU_FUNC_ATTRIBUTE_NUM_REGS) return GIVE(value, registers + CURRENT->device);
    return GIVE(value, attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0);
}

// A kernel whose name ends in `_` and a digit takes that many 8-byte words. `scale` takes a struct
// of 24 bytes and a float.
CUresult cuFuncGetParamInfo(CUfunction kernel, size_t index, size_t* offset, size_t* size) {
    const char *name = (const char*)kernel, *end = strrchr(name, '_');
    bool is_scale = strstr(name, "scale");
    if (index >= (is_scale ? 2u : end ? (unsigned)atoi(end + 1) : 0)) return CUDA_ERROR_INVALID_VALUE;
    *offset = index * (is_scale ? 24 : 8);
    return GIVE(size, is_scale ? (index ? 4 : 24) : 8);
}

// Graphs

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** last,
                                   const CUgraphEdgeData** edges, size_t* count) {
    *last = (CUgraphNode*)&stream->capture->kernels[stream->capture->count - 1];
    return GIVE(count, 1);
}

static CUresult begin_capture(CUstream stream) {
    if (stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    ++captures;
    return GIVE(&stream->capture, calloc(1, sizeof *stream->capture));
}

static CUresult end_capture(CUstream stream, CUgraph* graph) {
    if (!stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
    --captures;
    *graph = stream->capture;
    return GIVE(&stream->capture, NULL);
}

// Each call that begins a capture takes the stream first.
CUresult fake_begin_capture(const char* call_name, CUstream stream) {
    return REPORTED_AS(call_name, cuStreamBeginCapture_v2_params, NULL,
                       LOCKED(begin_capture(stream)), stream);
}

// A recapture ends by itself when it strays from its graph.
void fake_abandon_capture(CUstream stream) { LOCKED(end_capture(stream, &(CUgraph){NULL})); }

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
    return REPORTED(cuStreamEndCapture, LOCKED(end_capture(stream, graph)), stream, graph);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
    bool is_active = LOCKED(named(stream)->capture != NULL);
    return GIVE(status,
                is_active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    return GIVE(mode, before);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
    return REPORTED(cuGraphInstantiateWithFlags, GIVE(executable, (CUgraphExec)graph), executable,
                    graph, flags);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    return REPORTED(cuGraphLaunch, QUEUED(stream, GRAPH), executable, stream);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
    if (nodes) memcpy(nodes, graph->kernels, graph->count * sizeof *nodes);
    return GIVE(count, graph->count);
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
    nodes[0] = (CUgraphNode)graph->kernels[0];
    return GIVE(count, graph->count > 0);
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
    return GIVE(type, CU_GRAPH_NODE_TYPE_KERNEL);
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
    return GIVE(parameters, ((CUDA_KERNEL_NODE_PARAMS){(CUfunction)node, 1, 1, 1, 32, 1, 1}));
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* before,
                                       CUgraphEdgeData* edges, size_t* count) {
    return GIVE(count, 0);
}

CUresult cuGraphAddBatchMemOpNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before,
                                  size_t count, const CUDA_BATCH_MEM_OP_NODE_PARAMS* parameters) {
    puts("graph: mark");
    return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }
#define UNSUPPORTED(name) __typeof__(name) name __attribute__((alias("unsupported")))
UNSUPPORTED(cuKernelGetFunction);
UNSUPPORTED(cuKernelGetAttribute);
UNSUPPORTED(cuLibraryGetKernel);
UNSUPPORTED(cuMemGetAddressRange);
UNSUPPORTED(cuPointerGetAttribute);
UNSUPPORTED(cuGraphChildGraphNodeGetGraph);
UNSUPPORTED(cuGraphBatchMemOpNodeGetParams);
