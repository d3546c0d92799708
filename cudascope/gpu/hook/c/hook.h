// What the parts of the hook share.
#pragma once
#define _GNU_SOURCE
#include <cuda.h>
#include <cupti.h>
#include <stdbool.h>
#include <stdint.h>

// The driver's functions are looked up at run time, so that building needs no driver.
#define DRIVER_FUNCTIONS(X)                                                                    \
    X(cuCtxSetLimit) X(cuCtxGetLimit) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxGetDevice) \
    X(cuMemGetInfo) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuFuncGetAttribute)           \
    X(cuKernelGetFunction) X(cuMemHostRegister) X(cuCtxSynchronize)                            \
    X(cuMemHostGetDevicePointer) X(cuFuncGetModule) X(cuModuleGetGlobal) X(cuMemcpyHtoDAsync)  \
    X(cuStreamCreate) X(cuStreamSynchronize) X(cuStreamDestroy) X(cuStreamGetFlags)            \
    X(cuThreadExchangeStreamCaptureMode) X(cuStreamWriteValue32) X(cuStreamIsCapturing)        \
    X(cuStreamQuery) X(cuCtxGetCurrent) X(cuGraphGetNodes) X(cuGraphNodeGetType)               \
    X(cuGraphKernelNodeGetParams) X(cuGraphChildGraphNodeGetGraph)                             \
    X(cuGraphAddBatchMemOpNode) X(cuGraphBatchMemOpNodeGetParams)                              \
    X(cuLibraryLoadData) X(cuLibraryGetModule) X(cuLibraryUnload) X(cuLibraryGetKernel)        \
    X(cuKernelGetAttribute)
#define DECLARE(name) __typeof__(name)* name;
extern struct Driver {
    DRIVER_FUNCTIONS(DECLARE)
    // These are NULL before CUDA 12.4.
    DECLARE(cuLibraryGetKernelCount) DECLARE(cuLibraryEnumerateKernels) DECLARE(cuKernelGetName)
    // These are NULL before CUDA 12.3.
    DECLARE(cuFuncGetName)
    CUresult (*dependencies_of)(CUgraphNode, CUgraphNode*, CUgraphEdgeData*, size_t*);
    CUresult (*add_dependencies)(CUgraph, const CUgraphNode*, const CUgraphNode*,
                                 const CUgraphEdgeData*, size_t);
    CUresult (*capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                             const CUgraphNode**, const CUgraphEdgeData**, size_t*);
} driver;

typedef struct { uint32_t grid[3], block[3], shared, cooperative, cluster[3]; } Shape;
#define SHAPE_FORMAT "%u,%u,%u\t%u,%u,%u\t%u\t%u\t%u,%u,%u"
#define SHAPE(s) s.grid[0], s.grid[1], s.grid[2], s.block[0], s.block[1], s.block[2], s.shared, \
                 s.cooperative, s.cluster[0], s.cluster[1], s.cluster[2]

typedef struct {
    void* function;  // a CUfunction, a CUkernel or a CUgraphExec
    CUcontext context;
    CUstream stream;  // never NULL: a default stream goes by its special handle
    Shape shape;
} Launch;

static inline size_t hash(const void* one, uintptr_t other) {
    return ((uintptr_t)one * 31 + other) * 0x9E3779B97F4A7C15u >> 40;
}

// callbacks.c
extern __thread bool inside;  // the hook's own CUDA calls come back to its callback
extern bool lists_kernels;    // --kernels: count and time each launch, and keep every cubin
bool is_sticky(int code);
uint64_t nanoseconds(void);
void fault_seen(int code, const char* call);

// records.c. Rare events are lines of a log; running totals are slots of a mapped file, which
// records.py reads. Kernels, graphs, nodes and stacks are numbered from 1, so 0 means none.
enum { MOST_REFUSALS = 256, MOST_STREAMS = 256, MOST_KERNELS = 8192, MOST_SHAPES = 16384 };
enum { IDLE, IN_KERNEL, IN_GRAPH, LOST_TRACK, WAITING };
enum { NON_BLOCKING, BLOCKING, LEGACY };
typedef struct {  // a stream's first launch that has not finished
    uint64_t number, nanoseconds;
    uint32_t state, stream_kind, context, kernel_or_graph, node, stack;
    Shape shape;
    uint32_t thread;
} Running;
typedef struct { uint64_t launches, timed_launches, gpu_nanoseconds; } KernelTotals;
typedef struct { uint64_t launches; uint32_t kernel; Shape shape; } ShapeTotals;
typedef struct {
    uint64_t launches, unmarked, unpublished, unrecorded, most_printfs_between_syncs, shapes_used;
    uint64_t refusals[MOST_REFUSALS];
    uint64_t counters[COUNTER_SLOTS];
    Running running[MOST_STREAMS];
    KernelTotals kernels[MOST_KERNELS];
    ShapeTotals shapes[MOST_SHAPES];
} Totals;
extern Totals* totals;
bool open_records(void);
bool log_is_half_full(void);
void announce_fault(void);
int create_record_file(const char* suffix, int number);
void record(const char* format, ...) __attribute__((format(printf, 1, 2)));

// modules.c
void module_loaded(const CUpti_ModuleResourceData* module);
void module_unloading(const CUpti_ModuleResourceData* module);
void want_module_with(uint32_t kernel);
void keep_wanted_modules(void);

// runtimes.c
bool has_only_a_new_runtime(void);

// contexts.c
void context_created(CUcontext context);
void program_set_limit(CUlimit limit, size_t value, CUresult result);

// probes.c
void map_counters(void);
bool start_using_counters(void);  // false if they could not be mapped
bool counters_have_moved(void);  // from the address that the probes were compiled with
void point_probes_at_counters(void* kernel);
void collect_counters(bool synchronised);
void note_grown_stack(void);

// swaps.c
extern __thread bool trying_a_swap;  // the modules that it loads are not the program's
void swap_module(cuLibraryLoadData_params* load);

// kernels.c
CUfunction function_of(void* handle);
const char* symbol_of(void* handle);
uint32_t kernel_number(void* handle, const char* symbol);  // `symbol` may be NULL
uint32_t kernel_named(const char* symbol, int registers);
const char* kernel_symbol(uint32_t kernel);
bool is_located(uint32_t kernel);  // whether --locate looks for it
void count_launch(uint32_t kernel, const Shape* shape);
void launch_refused(const Launch* launch, const char* symbol, int code);
void code_unloaded(void);

// marks.c
typedef struct Queue Queue;
void start_marking(CUcontext context);
void stop_marking(CUcontext context);
void capture_changed(int by);
bool is_captured(CUstream stream);
Queue* queue_entered(const Launch* launch);  // holds it until `queue_left`
void queue_left(Queue* queue);
void launch_starting(Queue* queue, const Launch* launch, const char* symbol);
void launch_queued(Queue* queue, const Launch* launch, uint32_t state, uint32_t kernel_or_graph);
void wait_queued(Queue* queue);
void stream_destroyed(CUstream stream);
CUdeviceptr node_mark(CUcontext context);
void publish_running(bool faulted);
bool has_unfinished_launches(void);

// graphs.c
void graph_instantiating(CUgraph graph, CUcontext context);
void graph_instantiated(CUgraphExec executable, CUgraph graph);
void graph_node_replaced(CUgraphExec executable, const Launch* launch);
void graph_destroyed(CUgraphExec executable);
void node_added(CUgraphNode node, void* function);
void launch_captured(const Launch* launch);
uint32_t graph_launched(CUgraphExec executable);
void describe_graph(uint32_t graph, bool faulted);

// stacks.c
uint32_t record_stack(void);

// timing.c
void start_timing(void);
void launch_to_time(uint32_t correlation, uint32_t kernel);
void collect_times(bool at_end);

// calls.c
typedef enum {
    IGNORED, LAUNCH, COOPERATIVE, LAUNCH_EX, GRAPH, RUNTIME_LAUNCH, RUNTIME_LAUNCH_EX,
    KERNEL_NODE_V1, KERNEL_NODE, ANY_NODE, INSTANTIATE, UPDATE_GRAPH, DESTROY_GRAPH,
    RESET, SET_LIMIT, OLD_LOOKUP, LOAD, NEEDED, ALLOCATE, OTHER,
    HOST_WAIT, STREAM_WAIT, SEMAPHORE_WAIT, REPLACE_CHILD_GRAPH,
    DESTROY_STREAM, BEGIN_CAPTURE, END_CAPTURE,
} Kind;
typedef struct { unsigned char kind, node_at; bool per_thread; } Api;
Api api_named(const char* name);
CUstream stream_of(CUstream handle, Api api);
Launch launch_of(Api api, const CUpti_CallbackData* call);
static inline bool sets_a_node(Kind kind) { return kind >= KERNEL_NODE_V1 && kind <= ANY_NODE; }
bool read_kernel_node(Api api, const CUpti_CallbackData* call, Launch* launch);
bool is_for_device_launch(const CUpti_CallbackData* instantiation);
