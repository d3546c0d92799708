// Keeps `totals->running`, the list of work that may be running, up to date until the first fault.
#include "hook.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { PUBLISH_EVERY_US = 20000, QUERY_EVERY_US = 5000, MILLISECOND = 1000000 };
enum { MOST_DESCRIBED = 16, PUBLISHES_PER_LOOK = 20 };
static const uint64_t SLOW_NS = 50ull * MILLISECOND, LONGEST_WAIT_NS = 2000ull * MILLISECOND;

static pthread_mutex_t publishing = PTHREAD_MUTEX_INITIALIZER;  // no driver call is made under it
// Set at the first fault, so that a later reset can't erase the list of what was running.
static _Atomic bool frozen;
static pid_t owner;

// The launches whose arguments are worth writing: those running at a fault, or for a long time.
static Entry described[MOST_DESCRIBED];
static unsigned described_count;

// Returns how long the queue's running work has stayed at the positions `first` to `last`.
static uint64_t time_in(Queue* queue, uint64_t first, uint64_t last) {
    static struct {
        uint64_t first, last, since;
    } seen[MOST_STREAMS];
    __typeof__(&seen[0]) own = &seen[queue - queues];
    if (own->first != first || own->last != last)
        *own = (__typeof__(*own)){first, last, nanoseconds()};
    return nanoseconds() - own->since;
}

static bool is_launch(const Work* work) {
    return work->kind == KERNEL_WORK || work->kind == GRAPH_WORK;
}

// Appends the queue's work that may be running to the list at `*next`. That is everything from the
// first entry not known to have finished, up to the next mark. Returns how many entries didn't fit.
static uint64_t publish(Queue* queue, Running** next, const Running* end, bool faulted) {
    Context* context = queue->context;
    uint64_t first = finished_in(queue) + 1, pushed = queue->pushed, left_out = 0;
    if (!context || first > pushed) return 0;
    if (pushed - first >= RING) {
        left_out = pushed - first - RING / 2;
        first += left_out;
    }
    uint64_t last = first, last_launch = first;
    for (; last < pushed && !queue->ring[(last + 1) % RING].is_marked; ++last)
        if (is_launch(&queue->ring[(last + 1) % RING].work)) last_launch = last + 1;
    uint64_t elapsed = time_in(queue, first, last_launch);
    uint32_t node = ((volatile uint32_t*)context->marks.on_host)[NODE_WORD];

    for (uint64_t position = first; position <= last; ++position) {
        Work work = queue->ring[position % RING].work;
        bool hides_a_launch = work.kind == BLIND_WAIT_WORK && position > first;
        if (work.kind == NO_WORK || (work.kind >= WAIT_WORK && !hides_a_launch)) continue;
        if (*next == end) return left_out + last - position + 1;
        *(*next)++ = (Running){elapsed, context->device, node, work};
        if (work.kind == GRAPH_WORK && (faulted || elapsed > SLOW_NS))
            describe_graph(work.kernel_or_graph, faulted);
        if (work.kind == KERNEL_WORK && faulted) want_module_with(work.kernel_or_graph);
        bool is_of_interest = work.kind == KERNEL_WORK && (faulted || elapsed > SLOW_NS);
        if (is_of_interest && described_count < MOST_DESCRIBED)
            described[described_count++] = queue->ring[position % RING];
    }
    return left_out;
}

// Writes the arguments of the `described` launches, unless they are the ones in the file already.
static void write_arguments(void) {
    static uint64_t written;
    uint64_t key = 0;
    for (unsigned at = 0; at < described_count; ++at) key = mixed(key, described[at].work.number);
    Text text;
    if (!described_count || key == written || !open_text(&text)) return;
    written = key;
    for (const Entry* each = described; each < described + described_count; ++each) {
        const Parameters* parameters = kernel_parameters(each->work.kernel_or_graph);
        fprintf(text.file, "%lu\t", each->work.number);
        print_arguments(text.file, parameters, each->arguments, each->work.number);
        fputc('\n', text.file);
    }
    replace_arguments(&text);
}

// Rewrites `totals->running`. After a fault it does so for the last time.
static void publish_all(bool faulted) {
    pthread_mutex_lock(&publishing);
    if (!frozen) {
        __atomic_store_n(&totals->unpublished, 0, __ATOMIC_RELAXED);
        settle_queues();
        described_count = 0;
        Running* next = totals->running;
        uint64_t left_out = 0;
        for (Queue* queue = queues; queue < queues + queue_count; ++queue)
            left_out += publish(queue, &next, totals->running + MOST_RUNNING, faulted);
        totals->running_used = next - totals->running;
        totals->running_left_out = left_out;
        write_arguments();
        if (faulted) keep_wanted_modules();
        frozen = faulted;
    }
    pthread_mutex_unlock(&publishing);
}

void publish_running(void) { publish_all(false); }

// Counts a call that frees or unmaps memory. Calls after a fault can't have caused it, and are not
// counted.
void memory_released(void) {
    if (!frozen) __atomic_add_fetch(&totals->releases, 1, __ATOMIC_RELAXED);
}

// Changes an entry that has been pushed, which another thread may be publishing.
void amend_entry(Entry* entry, Entry amended) {
    pthread_mutex_lock(&publishing);
    *entry = amended;
    pthread_mutex_unlock(&publishing);
}

// Records the first fault, with what was running. `call` is the program's call that returned the
// fault, or NULL if the hook's own query did.
void fault_seen(int code, const char* call) {
    // The lock stops another thread from exiting the process before the fault is recorded.
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool program_knows;
    pthread_mutex_lock(&lock);
    if (!frozen) {  // only the first, since every later call returns the same error
        collect_counters(true);
        publish_all(true);
        record("fault\t%d\t%lu", code, nanoseconds());
        announce_fault();
    }
    if (call && !program_knows) record("fault-call\t%s", call);
    program_knows |= call != NULL;
    pthread_mutex_unlock(&lock);
}

// Gives the launch calls that are under way two seconds to return. A launch gets its entry only
// when its call returns, and its kernel may fault before that.
static void wait_for_launch_calls(void) {
    struct timespec deadline = {time(NULL) + 2, 0};
    for (Queue* queue = queues; queue < queues + queue_count; ++queue)
        if (!pthread_mutex_timedlock(&queue->lock, &deadline)) pthread_mutex_unlock(&queue->lock);
}

// Queries the busy streams, and records a fault if that shows one.
void look_for_finished_work(void) {
    CUresult fault = frozen ? CUDA_SUCCESS : query_streams();
    if (!fault) return;
    wait_for_launch_calls();
    fault_seen(fault, NULL);
}

// Logs Python's stack when it has stopped changing and no launches are being made. Logs a stack of
// 0 when that ends.
static void look_at_python(void) {
    static uint64_t launches_then;
    static uint32_t logged;
    uint64_t launches = launches_so_far();
    uint32_t stack = launches == launches_then ? resting_python_stack() : 0;
    launches_then = launches;
    if (stack == logged || (stack && log_is_half_full())) return;
    record("resting\t%lu\t%u", nanoseconds(), logged = stack);
}

// Keeps the totals fresh. The process may be killed at any moment, and the file is all that
// cudascope then has.
static void* keep_publishing(void* unused) {
    for (unsigned round = 1;; ++round, usleep(PUBLISH_EVERY_US)) {
        if (round % PUBLISHES_PER_LOOK == 0) look_at_python();
        publish_running();
        collect_counters(false);
    }
    return unused;
}

// Queries and CUPTI flushes can block behind the program's own calls, so each has its own thread.
static void* keep_querying(void* unused) {
    inside = true;
    // Relaxed mode, since the hook may miss the start of a graph capture if CUPTI is older than the
    // driver.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    for (;; usleep(QUERY_EVERY_US)) look_for_finished_work();
    return unused;
}

static void* keep_collecting_times(void* unused) {
    for (inside = true;; usleep(250 * 1000)) collect_times(false);
    return unused;
}

// At exit, waits for unfinished work and writes the last records. Otherwise a fault in a stream
// that the program never waits for would go unseen. The wait is at most 2 s, since a program may
// leave a kernel running on purpose.
static void finish(void) {
    // A forked child has no CUDA, and a signal handler may exit while the hook holds a lock.
    if (getpid() != owner || inside) return;
    inside = true;
    uint64_t end = nanoseconds() + LONGEST_WAIT_NS;
    for (look_for_finished_work(); !frozen && has_unfinished_work() && nanoseconds() < end;) {
        usleep(200);
        look_for_finished_work();
    }
    pause_queries(1);  // the driver is about to shut down
    publish_running();
    collect_counters(false);
    collect_times(true);
    inside = false;
}

static void start_threads(void) {
    owner = getpid();
    atexit(finish);
    sigset_t all, before;  // the program's signals must not land on these threads
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, keep_publishing, NULL);
    pthread_create(&thread, NULL, keep_querying, NULL);
    if (lists_kernels) pthread_create(&thread, NULL, keep_collecting_times, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// Starts the hook's threads, the first time that it is called.
void start_watching(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_threads);
}
