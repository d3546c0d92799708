// The entry point, and the CUPTI callback that sorts the program's CUDA calls.
#include "hook.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CALLBACKS = 2048, MOST_FAILED_CALLS = 4096 };

struct Driver driver;
static Api apis[2][MOST_CALLBACKS];  // for the driver's calls, then the runtime's
static CUpti_SubscriberHandle subscriber;
__thread bool inside;
bool lists_kernels;
static __thread bool driver_answered, captured;
static __thread Queue* queue;  // held from a call's entry to its return

bool is_sticky(int code) {
    static const int STICKY[] = {STICKY_CODES};
    for (size_t at = 0; at < sizeof STICKY / sizeof *STICKY; ++at)
        if (STICKY[at] == code) return true;
    return false;
}

uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

// `call` is empty where the hook's own wait found the fault.
void fault_seen(int code, const char* call) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;  // or another thread could exit early
    static bool reported;
    pthread_mutex_lock(&lock);
    if (!reported) {  // every later call echoes it
        reported = true;
        collect_counters(true);
        record("fault\t%d\t%lu\t%s", code, nanoseconds(), call);
        publish_running(true);
        announce_fault();
    }
    pthread_mutex_unlock(&lock);
}

static void listen_to_calls(CUpti_CallbackDomain domain) {
    for (CUpti_CallbackId id = 1; id < MOST_CALLBACKS; ++id) {
        const char* name;
        if (cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS) continue;
        Api api = apis[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id] = api_named(name);
        if (api.kind != IGNORED) cuptiEnableCallback(1, subscriber, domain, id);
    }
}

// Hearing launches from the runtime too adds half to the hook's cost, and can't be undone. It
// matters only where the runtime may refuse one by itself: before CUDA 13, or after a failed load.
static void listen_to_runtime(void) {
    static bool listening;
    if (!__atomic_exchange_n(&listening, true, __ATOMIC_RELAXED))
        listen_to_calls(CUPTI_CB_DOMAIN_RUNTIME_API);
}

static void launch_returned(Api api, const CUpti_CallbackData* call, int code) {
    // The runtime refuses some launches itself, and never asks the driver.
    bool runtime = api.kind == RUNTIME_LAUNCH || api.kind == RUNTIME_LAUNCH_EX;
    bool already_seen = runtime && (driver_answered || !code);
    driver_answered = !runtime;
    if (already_seen) return;
    Launch launch = launch_of(api, call);
    const char* symbol = call->symbolName ? call->symbolName : "";
    if (code) {
        if (api.kind == GRAPH) launch.function = NULL;
        launch_refused(&launch, api.kind == GRAPH ? "(a graph)" : symbol, code);
    } else if (captured) {
        if (api.kind != GRAPH) launch_captured(&launch);
    } else if (api.kind == GRAPH) {
        launch_queued(queue, &launch, IN_GRAPH, graph_launched(launch.function));
    } else {
        uint32_t kernel = kernel_number(launch.function, symbol);
        if (lists_kernels) {
            count_launch(kernel, &launch.shape);
            launch_to_time(call->correlationId, kernel);
        }
        launch_queued(queue, &launch, IN_KERNEL, kernel);
    }
}

static void node_was_set(Api api, const CUpti_CallbackData* call, int code) {
    Launch node;
    void* const* handles = call->functionParams;
    if (!read_kernel_node(api, call, &node)) return;
    // After a refusal the graph runs without this launch, and succeeds.
    if (code) launch_refused(&node, symbol_of(node.function), code);
    else if (strstr(call->functionName, "Exec")) graph_node_replaced(handles[0], &node);
    else if (strstr(call->functionName, "Add")) node_added(*(CUgraphNode*)handles[0], node.function);
}

static void needed_call_failed(Kind kind, const CUpti_CallbackData* call, int code) {
    static int failed_calls;
    if (__atomic_fetch_add(&failed_calls, 1, __ATOMIC_RELAXED) >= MOST_FAILED_CALLS) return;
    size_t asked = 0, free_memory = 0, memory;
    if (kind == ALLOCATE && code == CUDA_ERROR_OUT_OF_MEMORY && !driver.cuMemGetInfo(&free_memory, &memory))
        asked = ((const cuMemAlloc_v2_params*)call->functionParams)->bytesize;
    record("failed\t%d\t%s\t%lu\t%zu\t%zu", code, call->functionName, totals->launches, asked,
           free_memory);
}

static void call_returned(Api api, const CUpti_CallbackData* call) {
    Kind kind = api.kind == LOAD ? NEEDED : api.kind;
    int code = *(const int*)call->functionReturnValue;
    if (kind == OLD_LOOKUP || ((kind == NEEDED || kind == ALLOCATE) && code)) listen_to_runtime();
    void* const* handles = call->functionParams;  // most calls start with one or two
    if (code && is_sticky(code)) {
        fault_seen(code, call->functionName);
    } else if (kind <= RUNTIME_LAUNCH_EX) {
        launch_returned(api, call, code);
    } else if (sets_a_node(kind)) {
        node_was_set(api, call, code);
    } else if (kind == SET_LIMIT) {
        const cuCtxSetLimit_params* set = call->functionParams;
        program_set_limit(set->limit, set->value, code);
    } else if (kind == END_CAPTURE) {  // a spoilt one ends too
        if (captured && !is_captured(stream_of(handles[0], api))) capture_changed(-1);
    } else if (kind == BEGIN_CAPTURE) {
        if (code) capture_changed(-1);
    } else if (code) {
        bool needed = kind == NEEDED || kind == ALLOCATE || kind == INSTANTIATE;
        if (needed || strstr(call->functionName, "Memcpy")) needed_call_failed(kind, call, code);
    } else if (kind == INSTANTIATE || kind == UPDATE_GRAPH) {
        graph_instantiated(kind == INSTANTIATE ? *(CUgraphExec*)handles[0] : handles[0], handles[1]);
    } else if (kind == REPLACE_CHILD_GRAPH) {
        graph_node_replaced(handles[0], &(Launch){0});
    } else if (kind == STREAM_WAIT || kind == SEMAPHORE_WAIT) {
        wait_queued(queue);
    } else if (kind == HOST_WAIT) {
        collect_counters(true);
        publish_running(false);
    }
    queue_left(queue);
    queue = NULL;
}

// A reset would take an unnoticed fault with it. It waits for running work anyway.
static void before_reset(const CUpti_CallbackData* call) {
    CUcontext destroyed = strstr(call->functionName, "Destroy") ? *(CUcontext*)call->functionParams : NULL;
    if (destroyed && destroyed != call->context) return;
    int code = has_unfinished_launches() ? driver.cuCtxSynchronize() : 0;
    collect_counters(true);
    if (is_sticky(code)) fault_seen(code, call->functionName);
}

// The kernel that a call into the driver launches, or puts in a graph.
static void* kernel_of(Api api, const CUpti_CallbackData* call) {
    Launch node;
    if (sets_a_node(api.kind)) return read_kernel_node(api, call, &node) ? node.function : NULL;
    return api.kind <= LAUNCH_EX ? launch_of(api, call).function : NULL;
}

static void call_entered(Api api, const CUpti_CallbackData* call) {
    void* kernel = counters_have_moved() ? kernel_of(api, call) : NULL;
    if (kernel) point_probes_at_counters(kernel);
    Kind kind = api.kind;
    void* const* handles = call->functionParams;
    if (kind <= RUNTIME_LAUNCH_EX) driver_answered = false;
    if (kind <= GRAPH || kind == STREAM_WAIT || kind == SEMAPHORE_WAIT) {
        int stream_at = kind == SEMAPHORE_WAIT ? 3 : 0;
        Launch launch = kind <= GRAPH ? launch_of(api, call)
                                      : (Launch){NULL, call->context, stream_of(handles[stream_at], api)};
        captured = is_captured(launch.stream);
        queue = captured || !launch.stream ? NULL : queue_entered(&launch);
        if (kind <= LAUNCH_EX) launch_starting(queue, &launch, call->symbolName);
    } else if (kind == BEGIN_CAPTURE) {
        capture_changed(1);
    } else if (kind == END_CAPTURE) {
        captured = is_captured(stream_of(handles[0], api));
    } else if (kind == UPDATE_GRAPH || (kind == INSTANTIATE && !is_for_device_launch(call))) {
        graph_instantiating(handles[1], call->context);
    } else if (kind == DESTROY_GRAPH) {
        graph_destroyed(handles[0]);
    } else if (kind == DESTROY_STREAM) {
        stream_destroyed(handles[0]);
    } else if (kind == RESET) {
        before_reset(call);
    } else if (kind == LOAD) {
        swap_module((void*)call->functionParams);
    }
}

static void resource_changed(CUpti_CallbackId id, const CUpti_ResourceData* resource) {
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        context_created(resource->context);
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        stop_marking(resource->context);
        code_unloaded();
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        if (!trying_a_swap) module_loaded(resource->resourceDescriptor);
    } else {
        module_unloading(resource->resourceDescriptor);
        code_unloaded();
    }
}

static void CUPTIAPI callback(void* unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                              const void* data) {
    (void)unused;
    bool nested = inside;
    if (nested && domain != CUPTI_CB_DOMAIN_RESOURCE) return;  // but our calls may load a module
    inside = true;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        resource_changed(id, data);
    } else {
        const CUpti_CallbackData* call = data;
        Api api = apis[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
        if (call->callbackSite == CUPTI_API_EXIT) call_returned(api, call);
        else call_entered(api, call);
    }
    inside = nested;
}

static void introduce_process(void) {
    static const char* RANKS[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
    const char* rank = NULL;
    for (size_t at = 0; !rank && at < sizeof RANKS / sizeof *RANKS; ++at) rank = getenv(RANKS[at]);
    char program[PATH_MAX] = "";
    (void)!readlink("/proc/self/exe", program, sizeof program - 1);
    record("process\t%d\t%s\t%s", getpid(), rank ? rank : "", program);
}

#define QUOTED(name) #name
#define LOOK_UP(name) found &= (driver.name = dlsym(library, QUOTED(name))) != NULL;

__attribute__((visibility("default"))) int InitializeInjection(void) {
    if (totals || !open_records()) return 1;
    introduce_process();
    lists_kernels = getenv("CUDASCOPE_KERNELS") != NULL;
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    bool found = library != NULL;
    DRIVER_FUNCTIONS(LOOK_UP)
    if (!found) {
        record("broken\tit needs a driver for CUDA 12 or later");
        return 1;
    }
    driver.cuLibraryGetKernelCount = dlsym(library, "cuLibraryGetKernelCount");
    driver.cuLibraryEnumerateKernels = dlsym(library, "cuLibraryEnumerateKernels");
    driver.cuKernelGetName = dlsym(library, "cuKernelGetName");
    driver.cuFuncGetName = dlsym(library, "cuFuncGetName");
    driver.dependencies_of = dlsym(library, "cuGraphNodeGetDependencies_v2");
    driver.add_dependencies = dlsym(library, "cuGraphAddDependencies_v2");
    driver.capture_info = dlsym(library, "cuStreamGetCaptureInfo_v3");
    CUptiResult result = cuptiSubscribe(&subscriber, callback, NULL);
    if (result != CUPTI_SUCCESS) {
        const char* why = "";
        cuptiGetResultString(result, &why);
        record("broken\tCUPTI would not take it (%s)", why);
        return 1;
    }
    listen_to_calls(CUPTI_CB_DOMAIN_DRIVER_API);
    if (!has_only_a_new_runtime()) listen_to_runtime();
    static const CUpti_CallbackId RESOURCES[] = {
        CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING};
    for (size_t at = 0; at < sizeof RESOURCES / sizeof *RESOURCES; ++at)
        cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, RESOURCES[at]);
    if (lists_kernels) start_timing();
    return 1;
}
