// The hook: a library that CUDA loads into the user's program, where it follows the GPU's work.
//
// This header has a section for each .c file. A file may use only the files listed before it.
// Start reading at the last one, callbacks.c.
#pragma once
#define _GNU_SOURCE
#include <cuda.h>
#include <cupti.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define DECLARE(name) __typeof__(name)* name;

// Declares Shape, Work, Running, Totals, Request and their constants, from ../layout.py.
// ../library.py passes this macro with -D, as it does every macro that no C file defines.
RECORD_LAYOUT

#define SHAPE_FORMAT "%u,%u,%u\t%u,%u,%u\t%u\t%u\t%u,%u,%u"
#define SHAPE(s)                                                                                  \
    s.grid[0], s.grid[1], s.grid[2], s.block[0], s.block[1], s.block[2], s.shared, s.cooperative, \
        s.cluster[0], s.cluster[1], s.cluster[2]

typedef struct {
    void* function;   // a CUfunction, a CUkernel or a CUgraphExec
    CUstream stream;  // never NULL: a default stream is given by its special handle
    Shape shape;
    bool starts_early;  // a programmatic dependent launch, which overlaps the one before it
    CUevent events[2];  // the events that the launch's attributes ask it to record
    void **arguments, **extra;
} Launch;

static inline size_t hash(const void* one, uintptr_t other) {
    return ((uintptr_t)one * 31 + other) * 0x9E3779B97F4A7C15u >> 40;
}

// Adds a word to a 64-bit hash.
static inline uint64_t mixed(uint64_t sum, uint64_t word) {
    sum = (sum ^ word) * 0x9E3779B97F4A7C15u;
    return (sum ^ sum >> 32) + 1;
}

// records.c. Rare events are lines of a log; running totals are slots of a mapped file, which
// ../files.py reads. Kernels, graphs, nodes and stacks are numbered from 1, so 0 means none.
extern Totals* totals;
// A forked child inherits its parent's ids and locks, and must not use them.
extern bool is_forked_child;
bool open_records(void);
const char* record_stem(void);
uint64_t launches_so_far(void);
bool log_is_half_full(void);
void announce_fault(void);
int create_record_file(const char* suffix, int number);
void record(const char* format, ...) __attribute__((format(printf, 1, 2)));
uint64_t nanoseconds(void);
typedef struct {  // text that is gathered in memory, and then written in one call
    FILE* file;
    char* bytes;
    size_t size;
} Text;
bool open_text(Text* text);
void print_hex(FILE* line, const unsigned char* bytes, size_t size);
void record_frames(Text* text);
void replace_arguments(Text* text);
enum { MOST_NUMBERED = 65535, NUMBERING_SLOTS = 1 << 17 };
typedef struct {
    pthread_mutex_t lock;  // starts as all zeros, which means unlocked
    uint32_t count;
    uint64_t keys[NUMBERING_SLOTS];
    uint16_t numbers[NUMBERING_SLOTS];
} Numbering;
uint32_t number_for(Numbering* numbering, uint64_t key, bool* is_new);

// sockets.c
int open_records_folder(void);
int connect_to(const char* name);
bool transfer(int peer, bool sending, const void* data, size_t size);
bool send_text(int peer, const char* text);

// driver.c. The driver's functions are looked up at run time, so that building needs no driver.
// clang-format off
#define DRIVER_FUNCTIONS(X)                                                                    \
    X(cuCtxSetLimit) X(cuCtxGetLimit) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxGetDevice) \
    X(cuMemGetInfo) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuFuncGetAttribute)           \
    X(cuKernelGetFunction) X(cuMemHostRegister) X(cuCtxSynchronize) X(cuMemGetAddressRange)    \
    X(cuMemHostGetDevicePointer) X(cuFuncGetModule) X(cuModuleGetGlobal) X(cuMemcpyHtoDAsync)  \
    X(cuStreamCreate) X(cuStreamSynchronize) X(cuStreamDestroy) X(cuStreamGetFlags)            \
    X(cuThreadExchangeStreamCaptureMode) X(cuStreamWriteValue32) X(cuStreamIsCapturing)        \
    X(cuStreamQuery) X(cuStreamGetCtx) X(cuCtxGetCurrent) X(cuEventCreate) X(cuEventRecord)    \
    X(cuEventQuery) X(cuGraphGetNodes) X(cuGraphGetRootNodes) X(cuGraphNodeGetType)            \
    X(cuGraphKernelNodeGetParams) X(cuGraphChildGraphNodeGetGraph)                             \
    X(cuGraphAddBatchMemOpNode) X(cuGraphBatchMemOpNodeGetParams)                              \
    X(cuLibraryLoadData) X(cuLibraryGetModule) X(cuLibraryUnload) X(cuLibraryGetKernel)        \
    X(cuKernelGetAttribute) X(cuDriverGetVersion) X(cuMemcpy) X(cuPointerGetAttribute)
extern struct Driver {
    DRIVER_FUNCTIONS(DECLARE)
    // These are NULL before CUDA 12.4.
    DECLARE(cuLibraryGetKernelCount) DECLARE(cuLibraryEnumerateKernels) DECLARE(cuKernelGetName)
    DECLARE(cuFuncGetParamInfo)
    // These are NULL before CUDA 12.3.
    DECLARE(cuFuncGetName)
    CUresult (*dependencies_of)(CUgraphNode, CUgraphNode*, CUgraphEdgeData*, size_t*);
    CUresult (*add_dependencies)(CUgraph, const CUgraphNode*, const CUgraphNode*,
                                 const CUgraphEdgeData*, size_t);
    CUresult (*capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                             const CUgraphNode**, const CUgraphEdgeData**, size_t*);
} driver;
// clang-format on
extern bool is_passive;       // CUDASCOPE_PASSIVE: nothing is put in the program's streams or code
extern __thread bool inside;  // this thread is in the hook, so its CUDA calls are not the program's
bool load_driver(void);
bool is_sticky(int code);
bool is_captured(CUstream stream);

// libraries.c
const char* loaded_library(const char* part_of_name);
bool library_holds(const char* part_of_name, const char* text);
bool has_only_a_new_runtime(void);
bool read_safely(void* to, const void* from, size_t size);
// A `careful` read fails on a bad address, where a plain one would crash. It is far slower.
static inline bool read_bytes(void* to, const void* from, size_t size, bool careful) {
    if (careful) return read_safely(to, from, size);
    memcpy(to, from, size);
    return true;
}
typedef struct {
    const char* name;
    void* replacement;
} Redirection;
void redirect(void* library, const Redirection* redirections, size_t count);
void redirect_import(const void* in_library, Redirection redirection);

// stderr.c
void copy_stderr(void);

// cupti.c
// clang-format off
#define CUPTI_FUNCTIONS(X)                                                                   \
    X(cuptiSubscribe) X(cuptiEnableCallback) X(cuptiGetCallbackName) X(cuptiGetResultString) \
    X(cuptiActivityRegisterCallbacks) X(cuptiActivityEnable) X(cuptiActivityDisable)         \
    X(cuptiActivityFlushAll) X(cuptiActivityGetNextRecord)
extern struct Cupti { CUPTI_FUNCTIONS(DECLARE) } cupti;
// clang-format on
enum { MOST_CALLBACKS = 2048 };
typedef void Listener(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
// Returns an error message, or NULL on success.
const char* subscribe(Listener* listener, void (*before_a_profiler)(void));
void listen_to(CUpti_CallbackDomain domain, CUpti_CallbackId id);

// python.c
void find_python(void);
uint32_t python_stack(void);
uint32_t resting_python_stack(void);

// stacks.c
uint32_t current_stack(uint32_t kernel);

// allocations.c
typedef struct {
    uint64_t start, size;
    const char* kind;  // device, pinned or managed
    CUcontext owner;
    uint64_t made_after, freed_after;  // the launch count when it was allocated, and when freed
    uint32_t freed_by;                 // the id of the host stack that freed it
    bool is_mapping;  // from cuMemMap, so a buffer may continue into the next mapping
} Allocation;
void memory_allocated(Allocation made);
void each_allocation(void (*visit)(const Allocation*, void*), void* data);
void memory_freed(uint64_t start, uint64_t size);
void memory_left_out(void);
void memory_gone_with(CUcontext owner);
bool find_allocation(uint64_t address, uint64_t launch, Allocation* found);
bool knows_every_allocation(uint64_t launch);

// arguments.c
enum { MOST_ARGUMENT_BYTES = 4096 };  // a parameter that ends beyond this offset is left out
typedef struct {
    uint64_t key;  // a hash of the parameters' offsets and sizes
    unsigned count, bytes;
    struct {
        uint16_t offset, size;
    } each[];
} Parameters;
Parameters* parameters_of(CUfunction function);
uint64_t keep_arguments(const Parameters* parameters, const Launch* launch, bool careful);
bool print_arguments(FILE* line, const Parameters* parameters, uint64_t position, uint64_t launch);

// contexts.c
enum { MOST_STREAMS = 1024, NODE_WORD = MOST_STREAMS };
typedef struct {  // a page of host memory that one context's GPU writes to
    void* _Atomic on_host;
    CUdeviceptr on_device;  // 0 if the GPU can't write to it
} Page;
typedef struct {
    _Atomic(CUcontext) handle;  // NULL once it is destroyed
    _Atomic CUdevice device;
    Page marks;     // a word for each stream's marks, then one for the graph node that started last
    Page counters;  // the probes' counters, which carry over to the next context in this slot
} Context;
extern Context contexts[MOST_CONTEXTS];
Context* context_of(CUcontext handle);
CUdevice device_of(CUcontext handle);
void context_created(CUcontext handle);
void context_destroyed(CUcontext handle);
void program_set_limit(CUlimit limit, size_t value, CUresult result);

// kernels.c
CUfunction function_of(void* handle);
const char* symbol_of(void* handle);
uint32_t kernel_number(void* handle, const char* symbol, CUdevice device);  // `symbol` may be NULL
uint32_t kernel_named(const char* symbol, int registers, CUdevice device);
const char* kernel_symbol(uint32_t kernel);
const Parameters* kernel_parameters(uint32_t kernel);
extern bool is_locating;
extern bool is_capturing;          // cudascope wants to save one of the program's launches
bool is_located(uint32_t kernel);  // whether --locate looks for it
extern bool lists_kernels;         // --kernels: count and time each launch, and keep every cubin
void count_launch(uint32_t kernel, const Shape* shape, uint32_t stack);
void launch_refused(const Launch* launch, const char* symbol, int code, CUdevice device);
void code_unloaded(void);

// modules.c
void module_loaded(const CUpti_ModuleResourceData* module);
void module_unloading(const CUpti_ModuleResourceData* module);
void want_module_with(uint32_t kernel);
void keep_wanted_modules(void);

// probes.c
extern _Atomic bool has_probes;
bool start_using_counters(void);  // false if they could not be mapped
void check_counters(CUcontext created);
void point_probes_at_counters(void* kernel, CUcontext context);
void collect_counters(bool synchronised);
void note_grown_stack(uint32_t kernel);

// swaps.c
extern __thread bool trying_a_swap;  // set during a trial load, whose modules are not the program's
void swap_module(cuLibraryLoadData_params* load);

// graphs.c
void graph_instantiating(CUgraph graph, CUcontext context);
void graph_instantiated(CUgraphExec executable, CUgraph graph, CUdevice device);
void graph_node_replaced(CUgraphExec executable, const Launch* launch, CUdevice device);
void graph_destroyed(CUgraphExec executable);
void node_added(CUgraphNode node, void* function, CUdevice device);
void launch_captured(const Launch* launch, CUdevice device);
bool starts_with_one_kernel(CUgraphExec executable);
uint32_t graph_launched(CUgraphExec executable);
void describe_graph(uint32_t graph, bool faulted);

// timing.c
void start_timing(void);
void give_up_timing(void);
void launch_to_time(uint32_t correlation, uint32_t kernel);
void collect_times(bool at_end);

// queues.c
#include "queues.h"

// marks.c
void make_room_for_marks(void);
void restore_environment(void);
void mark(Queue* queue);
bool add_checkpoint(Queue* queue);
CUresult query_checkpoints(void);
void forget_checkpoints(CUcontext owner);

// queries.c
void pause_queries(int by);
CUresult query_streams(void);
CUresult query_own_stream(Queue* queue);

// graph_captures.c
void capture_beginning(CUstream stream);
void capture_over(CUstream stream);
bool is_capturing_a_graph(void);

// running.c
void start_watching(void);
void publish_running(void);
void amend_entry(Entry* entry, Entry amended);
void look_for_finished_work(void);
void memory_released(void);
void fault_seen(int code, const char* call);

// calls.c
// What a call does. Code compares these by range, so their order matters.
// NEEDED is a call that the program can't do without, so its failure is recorded. OLD_LOOKUP is a
// call which shows that the runtime is older than CUDA 13.
// clang-format off
typedef enum {
    IGNORED,
    // Calls that put work in a stream, the launches first
    LAUNCH, COOPERATIVE, LAUNCH_EX, GRAPH, COPY, MEMSET, EVENT_WAIT, OTHER_WAIT, RECORD,
    // Calls that wait for work, or ask whether it has finished
    AWAIT_STREAM, AWAIT_EVENT, AWAIT_CONTEXT,
    RUNTIME_LAUNCH, RUNTIME_LAUNCH_EX,
    KERNEL_NODE_V1, KERNEL_NODE, ANY_NODE, INSTANTIATE, UPDATE_GRAPH, REPLACE_CHILD_GRAPH,
    DESTROY_GRAPH, DESTROY_STREAM, DESTROY_EVENT, RECORD_CONTEXT, BEGIN_CAPTURE, END_CAPTURE,
    RESET, RELEASE_CONTEXT, SET_LIMIT, OLD_LOOKUP, LOAD, NEEDED, ALLOCATE, MAP, IMPORT, FREE,
    RELEASE_AT_ONCE, TEXTURE,
} Kind;
// clang-format on
typedef struct {
    unsigned char kind;
    // These parameters' positions, counted in 8-byte words from 1. 0 means that the call has none.
    unsigned char stream_at, count_at, node_at;
    unsigned char element_bytes;  // of a memset
    bool per_thread;
    const char* memory;  // the kind of memory that the call allocates or maps
} Api;
Api api_named(const char* name);
CUstream stream_of(Api api, const CUpti_CallbackData* call);
uint64_t bytes_of(Api api, const CUpti_CallbackData* call);
Launch launch_of(Api api, const CUpti_CallbackData* call);
bool read_kernel_node(Api api, const CUpti_CallbackData* call, Launch* launch);
bool is_for_device_launch(const CUpti_CallbackData* instantiation);
void note_allocation(Api api, const CUpti_CallbackData* call);

// failures.c
void call_failed(Api api, const CUpti_CallbackData* call, int code);

// streams.c
void work_entered(Api api, const CUpti_CallbackData* call);
void work_returned(Api api, const CUpti_CallbackData* call, int code);
void host_wait_entered(Api api, const CUpti_CallbackData* call);
void host_wait_succeeded(Api api);
void stream_ending(CUstream stream);

// captures.c
void offer_launch(Api api, const CUpti_CallbackData* call);
void offer_result(Api api, const CUpti_CallbackData* call, int code);

// callbacks.c
__attribute__((visibility("default"))) int InitializeInjection(void);
