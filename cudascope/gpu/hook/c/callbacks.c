// The entry point, and the listener that sorts the program's CUDA calls.
#include "hook.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static Api apis[2][MOST_CALLBACKS];  // for the driver's calls, then the runtime's
static __thread bool driver_heard_the_launch;

// Asks CUPTI to report each call of the driver, or of the runtime, that calls.c lists.
static void listen_to_calls(CUpti_CallbackDomain domain) {
    for (CUpti_CallbackId id = 1; id < MOST_CALLBACKS; ++id) {
        const char* name;
        if (cupti.cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS) continue;
        Api api = apis[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id] = api_named(name);
        if (api.kind != IGNORED) listen_to(domain, id);
    }
}

// Starts listening to the runtime's launch calls, as well as the driver's. That makes the hook
// about 50% costlier, and can't be undone. It is needed only if the runtime may refuse a launch
// without calling the driver: before CUDA 13, or after a failed load.
static void listen_to_runtime(void) {
    static _Atomic bool listening;
    if (!atomic_exchange(&listening, true)) listen_to_calls(CUPTI_CB_DOMAIN_RUNTIME_API);
}

static bool is_work(Kind kind) { return kind <= RECORD; }
static bool is_host_wait(Kind kind) { return kind >= AWAIT_STREAM && kind <= AWAIT_CONTEXT; }
static bool is_runtime_launch(Kind kind) {
    return kind == RUNTIME_LAUNCH || kind == RUNTIME_LAUNCH_EX;
}
static bool sets_a_node(Kind kind) { return kind >= KERNEL_NODE_V1 && kind <= ANY_NODE; }
static bool ends_a_handle(Kind kind) {
    return kind == DESTROY_STREAM || kind == RESET || kind == RELEASE_CONTEXT;
}

// The kernel that a call into the driver launches, or puts in a graph.
static void* kernel_of(Api api, const CUpti_CallbackData* call) {
    Launch node;
    if (sets_a_node(api.kind)) return read_kernel_node(api, call, &node) ? node.function : NULL;
    return api.kind <= LAUNCH_EX ? launch_of(api, call).function : NULL;
}

// Checks for a fault that nobody has noticed, before destroying a context erases the evidence.
// If the current context is the one being destroyed, this waits for its work, as the reset itself
// would. Otherwise it only queries the streams.
static void before_reset(const CUpti_CallbackData* call) {
    Context* context = context_of(call->context);
    bool ends_current_context =
        strstr(call->functionName, "Destroy")
            ? *(CUcontext*)call->functionParams == call->context
            : context && context->device == *(CUdevice*)call->functionParams;
    if (!ends_current_context) look_for_finished_work();
    int code = ends_current_context && has_unfinished_work() ? driver.cuCtxSynchronize() : 0;
    collect_counters(true);
    if (is_sticky(code)) fault_seen(code, call->functionName);
}

// Whether a call that frees memory, or sets its access, can leave queued work without its memory.
// Freeing NULL can't, and nor can granting full access, as an allocator does when it grows.
static bool takes_memory_away(const CUpti_CallbackData* call) {
    void* const* words = call->functionParams;
    if (!strstr(call->functionName, "Access")) return words[0] != NULL;
    int list_at = strstr(call->functionName, "Pool") ? 1 : 2;  // its length comes next
    const CUmemAccessDesc* list = words[list_at];
    for (size_t at = 0; list && at < (size_t)words[list_at + 1]; ++at)
        if (list[at].flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE) return true;
    return false;
}

static void call_entered(Api api, const CUpti_CallbackData* call) {
    Kind kind = api.kind;
    void* const* handles = call->functionParams;  // most calls start with one or two
    if (has_probes) point_probes_at_counters(kernel_of(api, call), call->context);
    if (is_capturing && kind <= LAUNCH_EX) offer_launch(api, call);
    if (kind <= GRAPH || is_runtime_launch(kind)) driver_heard_the_launch = kind <= GRAPH;
    if (kind == RESET) before_reset(call);  // before the pause, since it may query
    if (ends_a_handle(kind)) pause_queries(1);
    if ((kind == FREE || kind == RELEASE_AT_ONCE) && !strstr(call->functionName, "Access"))
        memory_freed((uintptr_t)handles[0], bytes_of(api, call));

    if (is_work(kind)) work_entered(api, call);
    else if (is_host_wait(kind)) host_wait_entered(api, call);
    else if (kind == BEGIN_CAPTURE) capture_beginning(stream_of(api, call));
    else if (kind == UPDATE_GRAPH || (kind == INSTANTIATE && !is_for_device_launch(call)))
        graph_instantiating(handles[1], call->context);
    else if (kind == DESTROY_GRAPH) graph_destroyed(handles[0]);
    else if (kind == DESTROY_STREAM) stream_ending(handles[0]);
    else if (kind == DESTROY_EVENT) event_recorded(handles[0], (Place){0});
    else if (kind == RECORD_CONTEXT) event_recorded(handles[1], (Place){0});
    else if (kind == RELEASE_AT_ONCE && takes_memory_away(call)) memory_released();
    else if (kind == LOAD && !is_passive) swap_module((void*)call->functionParams);
}

static void call_succeeded(Api api, const CUpti_CallbackData* call) {
    Kind kind = api.kind;
    void* const* handles = call->functionParams;
    Launch node;
    if (is_host_wait(kind)) {
        host_wait_succeeded(api);
    } else if (sets_a_node(kind) && read_kernel_node(api, call, &node)) {
        CUdevice device = device_of(call->context);
        if (strstr(call->functionName, "Exec")) graph_node_replaced(handles[0], &node, device);
        if (strstr(call->functionName, "Add"))
            node_added(*(CUgraphNode*)handles[0], node.function, device);
    } else if (kind == INSTANTIATE || kind == UPDATE_GRAPH) {
        CUgraphExec executable = kind == INSTANTIATE ? *(CUgraphExec*)handles[0] : handles[0];
        graph_instantiated(executable, handles[1], device_of(call->context));
    } else if (kind == REPLACE_CHILD_GRAPH) {
        graph_node_replaced(handles[0], &(Launch){0}, 0);
    } else if (kind == FREE) {
        if (takes_memory_away(call)) memory_released();
        // Unregistered memory is still valid host memory, though it was recorded as freed.
        if (strstr(call->functionName, "Unregister")) memory_left_out();
    } else if (kind == IMPORT) {
        memory_left_out();
    } else if (kind == TEXTURE) {
        static _Atomic bool is_logged;
        if (!atomic_exchange(&is_logged, true)) record("textures");
    } else if (api.memory) {
        note_allocation(api, call);
    }
}

// Records a call that failed with an error that is not a fault.
static void call_refused(Api api, const CUpti_CallbackData* call, int code) {
    Kind kind = api.kind;
    CUdevice device = device_of(call->context);
    Launch launch;
    if (kind == GRAPH) {
        launch_refused(&(Launch){0}, "(a graph)", code, device);
    } else if (kind <= LAUNCH_EX || (is_runtime_launch(kind) && !driver_heard_the_launch)) {
        launch = launch_of(api, call);
        launch_refused(&launch, call->symbolName ?: "", code, device);
    } else if (sets_a_node(kind) && read_kernel_node(api, call, &launch)) {
        // The node was refused. A program that ignores the error runs the graph without it.
        launch_refused(&launch, symbol_of(launch.function), code, device);
    } else if (kind == LOAD || kind == NEEDED || kind == ALLOCATE) {
        listen_to_runtime();
        call_failed(api, call, code);
    } else if (kind == COPY || kind == MEMSET || kind == INSTANTIATE) {
        call_failed(api, call, code);
    } else if (kind == FREE || kind == RELEASE_AT_ONCE) {
        memory_left_out();  // the free failed, but was recorded when the call began
    }
}

// Whether this call ended its stream's graph capture, or tried to begin one and failed.
static bool leaves_no_capture(Api api, const CUpti_CallbackData* call, int code) {
    // Ask the driver, since an invalidated capture also ends, though the call returns an error.
    if (api.kind == END_CAPTURE) return !is_captured(stream_of(api, call));
    return api.kind == BEGIN_CAPTURE && code != CUDA_SUCCESS;
}

static void call_returned(Api api, const CUpti_CallbackData* call) {
    Kind kind = api.kind;
    int code = *(const int*)call->functionReturnValue;
    if (is_work(kind)) work_returned(api, call, code);
    if (kind == OLD_LOOKUP) listen_to_runtime();
    if (leaves_no_capture(api, call, code)) capture_over(stream_of(api, call));
    if (ends_a_handle(kind)) pause_queries(-1);

    const cuCtxSetLimit_params* limit = call->functionParams;
    if (is_sticky(code)) fault_seen(code, call->functionName);
    else if (kind == SET_LIMIT) program_set_limit(limit->limit, limit->value, code);
    else if (code) call_refused(api, call, code);
    else call_succeeded(api, call);
    if (is_capturing && kind <= LAUNCH_EX) offer_result(api, call, code);
}

static void resource_changed(CUpti_CallbackId id, const CUpti_ResourceData* resource) {
    if (id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) {
        restore_environment();
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) {
        context_created(resource->context);
        check_counters(resource->context);
        start_watching();
    } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        close_queues(resource->context);
        forget_checkpoints(resource->context);
        memory_gone_with(resource->context);
        context_destroyed(resource->context);
        code_unloaded();
    } else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        if (!trying_a_swap) module_loaded(resource->resourceDescriptor);
    } else {
        module_unloading(resource->resourceDescriptor);
        code_unloaded();
    }
}

// Takes every callback that the hook has asked for.
static void hear(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) return resource_changed(id, data);
    const CUpti_CallbackData* call = data;
    Api api = apis[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
    if (call->callbackSite == CUPTI_API_EXIT) call_returned(api, call);
    else call_entered(api, call);
}

// Writes the log's first line: the process's id, its rank in a job, and its program.
static void introduce_process(void) {
    static const char* RANKS[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
    const char* rank = NULL;
    for (size_t at = 0; !rank && at < LENGTH(RANKS); ++at) rank = getenv(RANKS[at]);
    char program[PATH_MAX] = "";
    (void)!readlink("/proc/self/exe", program, sizeof program - 1);
    record("process\t%d\t%s\t%s", getpid(), rank ?: "", program);
}

// The driver calls this as it starts. It always succeeds, so that the program runs whatever
// happens.
int InitializeInjection(void) {
    if (totals || !open_records()) return 1;
    introduce_process();
    lists_kernels = getenv("CUDASCOPE_KERNELS") != NULL;
    is_locating = getenv("CUDASCOPE_LOCATE") != NULL;
    is_capturing = getenv("CUDASCOPE_CAPTURE") != NULL;
    has_probes = getenv("CUDASCOPE_PROBES") != NULL;
    is_passive = !strcmp(getenv("CUDASCOPE_PASSIVE") ?: "", "1");
    if (!load_driver()) {
        record("broken\tit needs a driver for CUDA 12 or later");
        return 1;
    }
    const char* why_not = subscribe(hear, give_up_timing);
    if (why_not) {
        record("broken\tCUPTI would not take it (%s)", why_not);
        return 1;
    }
    find_python();
    copy_stderr();
    make_room_for_marks();
    listen_to_calls(CUPTI_CB_DOMAIN_DRIVER_API);
    if (!has_only_a_new_runtime()) listen_to_runtime();
    static const CUpti_CallbackId RESOURCES[] = {
        CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_MODULE_LOADED,
        CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING};
    for (size_t at = 0; at < LENGTH(RESOURCES); ++at)
        listen_to(CUPTI_CB_DOMAIN_RESOURCE, RESOURCES[at]);
    if (lists_kernels) start_timing();
    return 1;
}
