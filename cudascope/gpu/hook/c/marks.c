// Knows which launch each stream is in. After every launch, the stream itself writes that
// launch's position to host memory, so the first position not written is the one still running.
// Those words outlive a fault, and reading them needs no CUDA call.
#include "hook.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The driver blocks a launch long before a stream holds RING of them.
enum { RING = 8192, MOST_CONTEXTS = 64, PAGE = 65536, NODE_WORD = MOST_STREAMS };
enum { PUBLISH_EVERY_US = 20000, MILLISECOND = 1000000 };
static const uint64_t SLOW_NS = 50ull * MILLISECOND, LONGEST_WAIT_NS = 2000ull * MILLISECOND;
static const uint64_t LONGEST_LOCATED_NS = 15000ull * MILLISECOND;

typedef struct {
    uint64_t number;
    uint32_t state, kernel_or_graph, stack;
    Shape shape;
    uint32_t thread;
} Entry;

typedef struct {
    CUcontext handle;
    volatile uint32_t* words;  // one for each queue, then the graph node that started last
    CUdeviceptr on_device;     // 0 if the GPU can't write to them
} Context;

struct Queue {
    pthread_mutex_t lock;  // keeps a launch and its mark together where threads share a stream
    uintptr_t key;         // 0 once the stream is destroyed
    Context* context;
    CUstream stream;
    uint32_t kind, queued;
    Entry* ring;
    uint32_t head_seen;  // by `publish_running`, which times it from `head_since`
    uint64_t head_since;
};

static Context contexts[MOST_CONTEXTS];
static Queue queues[MOST_STREAMS];
static unsigned queue_count, captures;
static pthread_mutex_t tables = PTHREAD_MUTEX_INITIALIZER;
static bool launches_block, frozen;
static pid_t owner;

static volatile uint32_t* word_of(const Queue* queue) { return &queue->context->words[queue - queues]; }

static bool is_busy(const Queue* queue) {
    return queue->context && __atomic_load_n(&queue->queued, __ATOMIC_ACQUIRE) != *word_of(queue);
}

static Context* context_of(CUcontext handle) {
    for (Context* each = contexts; each < contexts + MOST_CONTEXTS; ++each)
        if (each->handle == handle) return each;
    return NULL;
}

// Publishing

static void publish(Queue* queue, Running* shown, bool faulted) {
    uint32_t queued = __atomic_load_n(&queue->queued, __ATOMIC_ACQUIRE);
    uint32_t head = queue->context ? *word_of(queue) + 1 : 0;
    if (!queue->context || (int32_t)(queued - head) < 0) {
        shown->state = IDLE;
        return;
    }
    if (queue->head_seen != head) {
        queue->head_seen = head;
        queue->head_since = nanoseconds();
    }
    Entry entry = queue->ring[head % RING];
    uint64_t elapsed = nanoseconds() - queue->head_since;
    *shown = (Running){entry.number, elapsed, queued - head < RING ? entry.state : LOST_TRACK,
                       queue->kind, queue->context - contexts, entry.kernel_or_graph,
                       queue->context->words[NODE_WORD], entry.stack, entry.shape, entry.thread};
    if (shown->state == IN_GRAPH && (faulted || elapsed > SLOW_NS))
        describe_graph(entry.kernel_or_graph, faulted);
    if (shown->state == IN_KERNEL && faulted) want_module_with(entry.kernel_or_graph);
}

void publish_running(bool faulted) {
    pthread_mutex_lock(&tables);
    totals->unpublished = 0;
    for (unsigned at = 0; at < queue_count && !frozen; ++at)
        publish(&queues[at], &totals->running[at], faulted);
    if (faulted) keep_wanted_modules();
    frozen |= faulted;  // a reset would wipe out what was running
    pthread_mutex_unlock(&tables);
}

bool has_unfinished_launches(void) {
    bool busy = false;
    pthread_mutex_lock(&tables);
    for (unsigned at = 0; at < queue_count; ++at) busy |= is_busy(&queues[at]);
    pthread_mutex_unlock(&tables);
    return busy;
}

// The process may be killed at any moment, and the file is all that cudascope then has.
static void* keep_publishing(void* unused) {
    inside = true;
    for (;; usleep(PUBLISH_EVERY_US)) {
        publish_running(false);
        collect_counters(false);
        collect_times(false);
    }
    return unused;
}

// A fault in a stream that nobody waits for would go unseen. The wait is bounded, since a
// program may leave a kernel running on purpose.
static void finish(void) {
    // A forked child has no CUDA, and a signal handler may exit while the hook holds a lock.
    if (getpid() != owner || inside) return;
    inside = true;
    uint64_t end = nanoseconds() + LONGEST_WAIT_NS;
    for (; !frozen && has_unfinished_launches() && nanoseconds() < end; usleep(200)) {
        for (Context* each = contexts; each < contexts + MOST_CONTEXTS; ++each) {
            CUcontext popped;
            if (!each->handle || driver.cuCtxPushCurrent(each->handle)) continue;
            CUresult result = driver.cuStreamQuery(CU_STREAM_LEGACY);
            driver.cuCtxPopCurrent(&popped);
            if (is_sticky(result)) fault_seen(result, "");
        }
    }
    publish_running(false);
    collect_counters(false);
    collect_times(true);
    inside = false;
}

static void start_publishing(void) {
    const char* blocking = getenv("CUDA_LAUNCH_BLOCKING");
    launches_block = blocking && !strcmp(blocking, "1");
    owner = getpid();
    for (Queue* queue = queues; queue < queues + MOST_STREAMS; ++queue)
        pthread_mutex_init(&queue->lock, NULL);
    atexit(finish);
    sigset_t all, before;  // the program's signals must not land on this thread
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, keep_publishing, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// Contexts and streams

// Each context gets a new page: the driver lets go of a page with the context that registered it.
void start_marking(CUcontext handle) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_publishing);
    void* page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return;
    CUdeviceptr on_device = 0;
    if (!driver.cuMemHostRegister(page, PAGE, CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE))
        driver.cuMemHostGetDevicePointer(&on_device, page, 0);
    pthread_mutex_lock(&tables);
    Context* unused = context_of(NULL);
    if (unused) *unused = (Context){handle, page, on_device};
    pthread_mutex_unlock(&tables);
}

void stop_marking(CUcontext handle) {
    pthread_mutex_lock(&tables);
    Context* context = context_of(handle);
    for (Queue* queue = queues; context && queue < queues + queue_count; ++queue) {
        if (queue->context != context) continue;
        queue->key = 0;
        queue->context = NULL;
    }
    if (context) context->handle = NULL;
    pthread_mutex_unlock(&tables);
}

CUdeviceptr node_mark(CUcontext handle) {
    Context* context = handle ? context_of(handle) : NULL;
    return context && context->on_device ? context->on_device + NODE_WORD * sizeof(uint32_t) : 0;
}

void capture_changed(int by) { __atomic_add_fetch(&captures, by, __ATOMIC_RELAXED); }

// Other streams join a capture through events, so only the driver knows which are in it.
bool is_captured(CUstream stream) {
    CUstreamCaptureStatus status;
    if (!__atomic_load_n(&captures, __ATOMIC_RELAXED) || stream == CU_STREAM_LEGACY) return false;
    return driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static uint32_t own_thread(void) {
    static uint32_t threads;
    static __thread uint32_t thread;
    return thread ? thread : (thread = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED));
}

// One handle means another default stream in each context, and perhaps in each thread.
static uintptr_t key_of(const Launch* launch) {
    if (launch->stream == CU_STREAM_LEGACY) return (uintptr_t)launch->context;
    if (launch->stream != CU_STREAM_PER_THREAD) return (uintptr_t)launch->stream;
    return (uintptr_t)launch->context ^ (uintptr_t)own_thread() << 48;
}

// A free slot, or else that of a stream with nothing left to do.
static Queue* new_queue(const Launch* launch, uintptr_t key, unsigned flags) {
    Context* context = launch->context ? context_of(launch->context) : NULL;
    if (!context) return NULL;
    Queue* queue = NULL;
    for (int pass = 0; pass < 2 && !queue; ++pass) {
        for (Queue* each = queues; each < queues + MOST_STREAMS && !queue; ++each)
            if ((pass || !each->key) && !pthread_mutex_trylock(&each->lock)) {
                if (is_busy(each)) pthread_mutex_unlock(&each->lock);
                else queue = each;
            }
    }
    if (!queue) return NULL;
    queue->kind = flags & CU_STREAM_NON_BLOCKING ? NON_BLOCKING : BLOCKING;
    if (launch->stream == CU_STREAM_LEGACY) queue->kind = LEGACY;
    if (!queue->ring) queue->ring = calloc(RING, sizeof(Entry));
    queue->context = queue->ring ? context : NULL;
    queue->key = queue->ring ? key : 0;
    queue->stream = launch->stream;
    if (queue->ring) *word_of(queue) = queue->queued;
    if (queue >= queues + queue_count) queue_count = queue - queues + 1;
    pthread_mutex_unlock(&queue->lock);
    return queue->ring ? queue : NULL;
}

static Queue* find_queue(uintptr_t key) {
    for (Queue* queue = queues; queue < queues + queue_count; ++queue)
        if (queue->key == key) return queue;
    return NULL;
}

Queue* queue_entered(const Launch* launch) {
    for (uintptr_t key = key_of(launch); key;) {
        Queue* queue = find_queue(key);
        if (!queue) {
            unsigned flags = CU_STREAM_DEFAULT;
            driver.cuStreamGetFlags(launch->stream, &flags);  // no driver call is made under `tables`
            pthread_mutex_lock(&tables);
            if (!(queue = find_queue(key))) queue = new_queue(launch, key, flags);
            pthread_mutex_unlock(&tables);
        }
        if (!queue) break;
        pthread_mutex_lock(&queue->lock);
        if (queue->key == key) return queue;
        pthread_mutex_unlock(&queue->lock);  // another stream took the slot meanwhile
    }
    return NULL;
}

// With CUDA_LAUNCH_BLOCKING=1 a launch is over when its call returns, unless it faulted.
void queue_left(Queue* queue) {
    if (!queue) return;
    if (launches_block && queue->context) *word_of(queue) = queue->queued;
    pthread_mutex_unlock(&queue->lock);
}

// The next stream may get the same handle while this one's work still runs.
void stream_destroyed(CUstream stream) {
    pthread_mutex_lock(&tables);
    for (Queue* queue = queues; queue < queues + queue_count; ++queue)
        if (queue->key == (uintptr_t)stream) queue->key = 0;
    pthread_mutex_unlock(&tables);
}

// Launches

static Entry* push(Queue* queue, Entry entry) {
    Entry* slot = &queue->ring[(queue->queued + 1) % RING];
    entry.thread = own_thread();
    *slot = entry;
    // The ring is too large to stay in the CPU's cache.
    __builtin_prefetch(&queue->ring[(queue->queued + 3) % RING], 1);
    if (entry.state != WAITING) totals->unpublished = 1;
    __atomic_store_n(&queue->queued, queue->queued + 1, __ATOMIC_RELEASE);
    return slot;
}

// The default flags put a memory barrier before the write. Without it, a mark can land early.
static Entry* push_marked(Queue* queue, Entry entry) {
    CUdeviceptr page = queue && queue->context ? queue->context->on_device : 0;
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    Entry* slot = page ? push(queue, entry) : NULL;
    if (page) {
        CUdeviceptr word = page + (queue - queues) * sizeof(uint32_t);
        result = driver.cuStreamWriteValue32(queue->stream, word, queue->queued, 0);
    }
    if (!result || is_sticky(result)) return slot;
    if (page) __atomic_store_n(&queue->queued, queue->queued - 1, __ATOMIC_RELEASE);
    __atomic_add_fetch(&totals->unmarked, 1, __ATOMIC_RELAXED);
    return NULL;
}

void launch_starting(Queue* queue, const Launch* launch, const char* symbol) {
    if (!launches_block || !queue) return;
    uint32_t kernel = kernel_number(launch->function, symbol);
    uint32_t stack = is_located(kernel) ? record_stack() : 0;
    push(queue, (Entry){totals->launches + 1, IN_KERNEL, kernel, stack, launch->shape});
}

// --locate waits for each launch of a suspect, so that no two run at once, and so that the call
// is still on the stack when it fails. A launch that is slow may be waiting for a later one.
static void await_located(Queue* queue, Entry* entry) {
    static bool gave_up;
    uint64_t start = nanoseconds();
    CUresult result = CUDA_ERROR_NOT_READY;
    // A query would spoil another thread's capture.
    while (!captures && (result = driver.cuStreamQuery(queue->stream)) == CUDA_ERROR_NOT_READY) {
        uint64_t waited = nanoseconds() - start;
        if (waited > SLOW_NS && !entry->stack) entry->stack = record_stack();
        if (waited > (gave_up ? SLOW_NS : LONGEST_LOCATED_NS)) break;
    }
    gave_up |= result == CUDA_ERROR_NOT_READY;
    if (result && !entry->stack) entry->stack = record_stack();
    if (is_sticky(result)) fault_seen(result, "");
}

void launch_queued(Queue* queue, const Launch* launch, uint32_t state, uint32_t kernel_or_graph) {
    uint64_t number = __atomic_add_fetch(&totals->launches, 1, __ATOMIC_RELAXED);
    if (launches_block && state == IN_KERNEL) return;
    Entry* entry = push_marked(queue, (Entry){number, state, kernel_or_graph, 0, launch->shape});
    if (entry && is_located(state == IN_KERNEL ? kernel_or_graph : 0)) await_located(queue, entry);
}

// A launch behind a wait that has not ended has not started, and so is no suspect.
void wait_queued(Queue* queue) {
    if (queue && !launches_block) push_marked(queue, (Entry){totals->launches, WAITING});
}
