// Hears the calls that put work in a stream or wait for it, and keeps the queues in step.
#include "hook.h"

#include <stdlib.h>
#include <string.h>

static const uint64_t SLOW_NS = 50000000, LONGEST_LOCATED_NS = 15000000000;

// What this thread's call found on entry, for use when it returns.
static __thread struct {
    bool is_captured;
    Queue* held;   // locked until the call returns
    Entry* entry;  // if the work was pushed on entry
    Place place;   // that entry's place, or else the place that the call records or waits for
} current;
static __thread uint64_t ends_in_context[MOST_STREAMS];

static bool launches_block(void) {
    static _Atomic int known = -1;
    if (known < 0) known = !strcmp(getenv("CUDA_LAUNCH_BLOCKING") ?: "", "1");
    return known;
}

static void* parameter(const CUpti_CallbackData* call, int at) {
    return ((void* const*)call->functionParams)[at];
}

static Entry* push_work(Queue* queue, Work work, uint64_t arguments) {
    __atomic_store_n(&totals->unpublished, 1, __ATOMIC_RELAXED);
    current.entry = push(queue, (Entry){.work = work, .arguments = arguments});
    current.place = (Place){queue, queue->pushed};
    queue->ends_in_a_copy = work.kind == COPY_WORK;
    return current.entry;
}

// Adds a checkpoint if nothing else would show that the queue's launches have finished. Use it
// where a mark would delay other work. Returns false if one was needed but could not be added.
static bool checkpoint_launches(Queue* queue) {
    uint64_t last = queue->last_launch;
    if (last <= queue->marked || last <= queue->checkpointed || last <= finished_in(queue))
        return true;
    return add_checkpoint(queue);
}

// Adds a mark before a kernel or a memset, which would wait for earlier work anyway. Just after a
// copy it uses a checkpoint instead, since a mark there delays other streams' copies by tens of
// microseconds.
static void mark_unless_after_a_copy(Queue* queue) {
    if (queue->ends_in_a_copy) checkpoint_launches(queue);
    else mark(queue);
}

// Launches

// Puts a mark before a launch, where that would hold nothing up.
static void launch_entered(Queue* queue, Api api, const CUpti_CallbackData* call) {
    Launch launch = launch_of(api, call);
    if (api.kind == GRAPH && !starts_with_one_kernel(launch.function)) {
        // No mark here. The graph's branches start in other hardware queues, so a mark would block
        // a queue that the graph itself leaves free.
        checkpoint_launches(queue);
    } else if (!launch.starts_early) {
        mark_unless_after_a_copy(queue);
    }
    if (api.kind == GRAPH || !launches_block()) return;
    // Under CUDA_LAUNCH_BLOCKING, add the entry now: the kernel may hang before the call returns.
    uint32_t kernel = kernel_number(launch.function, call->symbolName, queue->context->device);
    Work work = {launches_so_far() + 1, 0,           0, KERNEL_WORK, kernel,
                 current_stack(kernel), launch.shape};
    push_work(queue, work, keep_arguments(kernel_parameters(kernel), &launch, true));
}

// Under --locate, waits for a suspect's launch to end, so that no two suspects run at once. The
// wait has a time limit, since the kernel may itself be waiting for a later launch.
static void await_located(Queue* queue) {
    static _Atomic bool gave_up;
    uint64_t start = nanoseconds();
    CUresult result;
    while ((result = query_own_stream(queue)) == CUDA_ERROR_NOT_READY) {
        if (nanoseconds() - start > (gave_up ? SLOW_NS : LONGEST_LOCATED_NS)) break;
    }
    if (result == CUDA_ERROR_NOT_READY) gave_up = true;
    if (is_sticky(result)) fault_seen(result, NULL);
}

// Numbers a launch that the driver accepted, and adds it to its queue. A launch that was captured
// into a graph has not run, so it gets neither.
static void launch_accepted(Queue* queue, Api api, const CUpti_CallbackData* call) {
    Launch launch = launch_of(api, call);
    CUdevice device = queue ? queue->context->device : device_of(call->context);
    for (size_t at = 0; at < LENGTH(launch.events); ++at)
        if (launch.events[at]) event_recorded(launch.events[at], (Place){0});
    if (current.is_captured) {
        if (api.kind != GRAPH) launch_captured(&launch, device);
        return;
    }
    Work work = {.kind = api.kind == GRAPH ? GRAPH_WORK : KERNEL_WORK, .shape = launch.shape};
    work.number = __atomic_add_fetch(&totals->launches, 1, __ATOMIC_RELAXED);
    if (api.kind == GRAPH) {
        work.kernel_or_graph = graph_launched(launch.function);
        work.stack = current_stack(0);
    } else {
        work.kernel_or_graph = kernel_number(launch.function, call->symbolName ?: "", device);
        work.stack = current_stack(work.kernel_or_graph);
        if (lists_kernels) count_launch(work.kernel_or_graph, &launch.shape, work.stack);
        if (lists_kernels) launch_to_time(call->correlationId, work.kernel_or_graph);
        if (has_probes) note_grown_stack(work.kernel_or_graph);
    }
    if (!queue) return;
    if (current.entry) {  // under CUDA_LAUNCH_BLOCKING, the kernel has already ended
        confirm(current.place);
        return;
    }
    uint32_t kernel = api.kind == GRAPH ? 0 : work.kernel_or_graph;
    push_work(queue, work, keep_arguments(kernel_parameters(kernel), &launch, false));
    queue->last_launch = queue->pushed;
    accept_work(current.place);
    if (api.kind == GRAPH ? is_locating : is_located(kernel)) await_located(queue);
}

// Copies, memsets and waits

// Adds a copy or a memset to its queue. Only a memset gets a mark. A copy waits in a hardware queue
// of its own, so a mark before it would hold up other streams.
static void transfer_entered(Queue* queue, Api api, const CUpti_CallbackData* call) {
    if (api.kind == MEMSET) mark_unless_after_a_copy(queue);
    push_work(queue,
              (Work){.number = launches_so_far(),
                     .bytes = bytes_of(api, call),
                     .releases = __atomic_load_n(&totals->releases, __ATOMIC_RELAXED),
                     .kind = api.kind == COPY ? COPY_WORK : MEMSET_WORK,
                     .stack = current_stack(0)},
              0);
}

// Adds a wait to its queue. Without a checkpoint, the launch before a wait that never ends would
// seem to be still running.
static void wait_entered(Queue* queue, Api api, const CUpti_CallbackData* call) {
    Place awaited = api.kind == EVENT_WAIT ? place_of(parameter(call, 1)) : (Place){0};
    bool is_over = awaited.queue && awaited.position <= finished_in(awaited.queue);
    bool is_blind = !is_over && !checkpoint_launches(queue);
    current.entry = push(
        queue, (Entry){.work.kind = is_blind ? BLIND_WAIT_WORK : WAIT_WORK, .awaited = awaited});
    current.place = (Place){queue, queue->pushed};
}

// Runs before a call that puts work in a stream. A launch keeps its queue locked until it returns.
void work_entered(Api api, const CUpti_CallbackData* call) {
    CUstream stream = stream_of(api, call);
    current = (__typeof__(current)){.is_captured = stream && is_captured(stream)};
    if (api.kind == RECORD) event_recorded(parameter(call, 0), (Place){0});
    Queue* queue = current.is_captured || !stream ? NULL : lock_queue(stream, call->context);
    if (!queue) return;
    follow_default_stream(queue);
    current.place = (Place){queue, queue->pushed};
    if (api.kind <= GRAPH) launch_entered(queue, api, call);
    else if (api.kind <= MEMSET) transfer_entered(queue, api, call);
    else if (api.kind != RECORD) wait_entered(queue, api, call);
    // Any other call may block for as long as a kernel runs, and must not hold up other threads.
    if (api.kind <= GRAPH) current.held = queue;
    else pthread_mutex_unlock(&queue->lock);
}

// Updates the records after the host has seen work finish.
static void host_caught_up(void) {
    collect_counters(true);
    publish_running();
}

static void work_accepted(Api api, const CUpti_CallbackData* call) {
    Queue* queue = current.place.queue;
    if (api.kind <= GRAPH) launch_accepted(queue, api, call);
    if (queue) accept_work(current.place);
    else if (!current.is_captured && api.kind <= MEMSET)
        __atomic_add_fetch(&totals->unfollowed, 1, __ATOMIC_RELAXED);
    if (api.kind == RECORD) event_recorded(parameter(call, 0), current.place);
    // A copy with no stream argument may return before it has finished, so ask the driver.
    if (queue && api.kind == COPY && !api.stream_at && !query_own_stream(queue)) host_caught_up();
}

// Runs after a call that puts work in a stream. If the driver refused the work, clears its entry.
void work_returned(Api api, const CUpti_CallbackData* call, int code) {
    if (!code) work_accepted(api, call);
    else if (current.entry && !is_sticky(code))
        amend_entry(current.entry, (Entry){.is_marked = current.entry->is_marked});
    if (current.held) pthread_mutex_unlock(&current.held->lock);
    current.held = NULL;
}

// The host's waits and queries

// Notes which work a wait or a query covers, before other threads can add more.
void host_wait_entered(Api api, const CUpti_CallbackData* call) {
    if (api.kind == AWAIT_STREAM) current.place = end_of(find_queue(stream_of(api, call)));
    if (api.kind == AWAIT_EVENT) current.place = place_of(parameter(call, 0));
    if (api.kind != AWAIT_CONTEXT) return;
    CUcontext awaited = strstr(call->functionName, "_v2") ? parameter(call, 0) : NULL;
    if (!awaited) driver.cuCtxGetCurrent(&awaited);
    for (unsigned at = 0; at < queue_count; ++at) {
        Context* context = queues[at].context;  // a primary context waits for its green ones too
        bool is_awaited = context && (queues[at].owner == awaited || context->handle == awaited);
        ends_in_context[at] = is_awaited ? queues[at].accepted : 0;
    }
}

// Confirms the work that `host_wait_entered` noted.
void host_wait_succeeded(Api api) {
    if (api.kind != AWAIT_CONTEXT) confirm(current.place);
    for (unsigned at = 0; api.kind == AWAIT_CONTEXT && at < queue_count; ++at)
        confirm((Place){&queues[at], ends_in_context[at]});
    host_caught_up();
}

// Detaches a queue from its stream, which is being destroyed. A new stream may get the same handle
// while this one's work is still running.
void stream_ending(CUstream stream) {
    capture_over(stream);
    Queue* queue = find_queue(stream);
    if (!queue) return;
    pthread_mutex_lock(&queue->lock);
    if (is_busy(queue) && !is_captured(stream)) add_checkpoint(queue);
    queue->key = 0;
    pthread_mutex_unlock(&queue->lock);
}
