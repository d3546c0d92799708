// Tracks each stream's work. Work is known to have finished if a mark after it was written, if a
// host wait or query for it succeeded, or if another stream's wait for it has completed.
#include "hook.h"

#include <stdlib.h>

enum { EVENTS = 4096 };

Queue queues[MOST_STREAMS];
_Atomic unsigned queue_count;
static pthread_mutex_t slots = PTHREAD_MUTEX_INITIALIZER;  // no driver call is made under it

// Where each of the program's events was recorded. A hash collision makes the hook forget an event,
// which is safe: more work then seems unfinished.
static struct {
    CUevent event;
    Place place;
} events[EVENTS];
static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;

// Progress

static void raise_to(_Atomic uint64_t* position, uint64_t least) {
    uint64_t now = *position;
    while (now < least && !atomic_compare_exchange_weak(position, &now, least)) {
    }
}

// The word of host memory that this queue's marks write to.
static _Atomic uint32_t* word_of(const Queue* queue, const Context* context) {
    return (_Atomic uint32_t*)context->marks.on_host + (queue - queues);
}

// The position of the last entry that is known to have finished, by a mark or by `confirm`.
uint64_t finished_in(Queue* queue) {
    Context* context = queue->context;
    if (!context) return queue->pushed;
    uint32_t word = *word_of(queue, context);  // the low half of a position
    uint64_t marked = queue->marked, confirmed = queue->confirmed;
    uint64_t written = marked - (uint32_t)(marked - word);
    return written > confirmed && written <= marked ? written : confirmed;
}

bool is_busy(Queue* queue) { return finished_in(queue) < queue->accepted; }

bool has_unfinished_work(void) {
    for (Queue* queue = queues; queue < queues + queue_count; ++queue)
        if (is_busy(queue)) return true;
    return false;
}

// The place of the last work that the driver has taken.
Place end_of(Queue* queue) { return (Place){queue, queue ? queue->accepted : 0}; }

// Notes that a queue's work has finished, up to and including this place.
void confirm(Place place) {
    if (place.queue) raise_to(&place.queue->confirmed, place.position);
}

// For each wait that this queue has completed, notes the awaited work as finished. Returns whether
// the queue had any newly finished entries.
static bool settle(Queue* queue) {
    uint64_t finished = finished_in(queue), pushed = queue->pushed, position = queue->settled;
    if (position >= finished) return false;
    if (pushed - position > RING / 2)
        position = pushed - RING / 2;  // older ones may be overwritten
    while (++position <= finished) confirm(queue->ring[position % RING].awaited);
    queue->settled = finished;
    return true;
}

// Notes work as finished if another queue's wait for it has completed, following chains of waits.
// Only one thread at a time may call it.
void settle_queues(void) {
    bool moved = true;
    for (unsigned round = 0; moved && round < queue_count; ++round) {
        moved = false;
        for (Queue* queue = queues; queue < queues + queue_count; ++queue) moved |= settle(queue);
    }
}

// Slots

// Returns a number that identifies a stream. A default stream's handle is not enough: it means a
// different stream in each context, and for CU_STREAM_PER_THREAD in each thread too. Returns 0 for
// a default stream if no context is current.
uintptr_t key_of(CUstream stream) {
    static _Atomic uintptr_t threads;
    static __thread uintptr_t thread;
    if (stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) return (uintptr_t)stream;
    CUcontext current = NULL;  // CUPTI gives the primary context in place of a green one
    driver.cuCtxGetCurrent(&current);
    if (!current || stream == CU_STREAM_LEGACY) return (uintptr_t)current;
    if (!thread) thread = ++threads;
    return (uintptr_t)current ^ thread << 48;
}

static Queue* queue_with(uintptr_t key) {
    for (Queue* queue = queues; key && queue < queues + queue_count; ++queue)
        if (queue->key == key) return queue;
    return NULL;
}

Queue* find_queue(CUstream stream) { return queue_with(key_of(stream)); }

// Locks and returns a free slot, or else the slot of a stream whose work has all finished.
static Queue* lock_spare_slot(void) {
    for (int pass = 0; pass < 2; ++pass) {
        for (Queue* each = queues; each < queues + MOST_STREAMS; ++each) {
            if ((each->key && !pass) || pthread_mutex_trylock(&each->lock)) continue;
            if (finished_in(each) >= each->pushed) return each;
            pthread_mutex_unlock(&each->lock);
        }
    }
    return NULL;
}

// Starts following a stream. Returns NULL if its context is unknown, or no slot is spare.
static Queue* open_queue(CUstream stream, uintptr_t key, CUcontext current) {
    unsigned flags = CU_STREAM_DEFAULT;
    CUcontext owner;
    if (driver.cuStreamGetFlags(stream, &flags) || driver.cuStreamGetCtx(stream, &owner))
        return NULL;
    bool is_green = !context_of(owner);
    Context* context = context_of(is_green ? current : owner);
    if (!context) return NULL;

    pthread_mutex_lock(&slots);
    Queue* queue = queue_with(key);  // another thread may have opened it meanwhile
    if (!queue && (queue = lock_spare_slot())) {
        Queue* slot = queue;
        if (slot->ring || (slot->ring = calloc(RING, sizeof(Entry)))) {
            slot->kind = stream == CU_STREAM_LEGACY ? LEGACY : BLOCKING;
            if (is_green || (flags & CU_STREAM_NON_BLOCKING)) slot->kind = NON_BLOCKING;
            slot->accepted = slot->confirmed = slot->marked = slot->pushed;
            slot->awaited_in_legacy = 0;
            slot->ends_in_a_copy = false;
            *word_of(slot, context) = slot->pushed;
            slot->stream = stream;
            slot->owner = owner;
            slot->context = context;
            slot->key = key;
            if (slot >= queues + queue_count && (queue_count = slot - queues + 1) == 2)
                record("several-streams");
        } else {
            queue = NULL;
        }
        pthread_mutex_unlock(&slot->lock);
    }
    pthread_mutex_unlock(&slots);
    return queue;
}

// Finds or opens a stream's queue, and locks it.
Queue* lock_queue(CUstream stream, CUcontext current) {
    for (uintptr_t key = key_of(stream); key;) {
        Queue* queue = queue_with(key);
        if (!queue && !(queue = open_queue(stream, key, current))) break;
        pthread_mutex_lock(&queue->lock);
        if (queue->key == key) return queue;
        pthread_mutex_unlock(&queue->lock);  // another stream took the slot meanwhile
    }
    return NULL;
}

// Frees the slots of a context that is ending. Their work counts as finished.
void close_queues(CUcontext owner) {
    pthread_mutex_lock(&slots);
    for (Queue* queue = queues; queue < queues + queue_count; ++queue) {
        if (!queue->context || (queue->owner != owner && queue->context->handle != owner)) continue;
        confirm((Place){queue, queue->pushed});
        queue->key = 0;
        queue->context = NULL;
    }
    pthread_mutex_unlock(&slots);
}

// Work. The caller holds the queue's lock.

Entry* push(Queue* queue, Entry entry) {
    uint64_t position = queue->pushed + 1;
    entry.is_marked = queue->marked == position - 1;
    Entry* slot = &queue->ring[position % RING];
    *slot = entry;
    atomic_store_explicit(&queue->pushed, position, memory_order_release);
    return slot;
}

// Notes that the driver has taken the work up to this place. This one needs no lock.
void accept_work(Place place) { raise_to(&place.queue->accepted, place.position); }

// Adds the waits that CUDA implies: the legacy stream and the blocking streams of its context
// wait for each other.
void follow_default_stream(Queue* queue) {
    if (queue->kind == NON_BLOCKING) return;
    StreamKind awaited_kind = queue->kind == LEGACY ? BLOCKING : LEGACY;
    for (Queue* other = queues; other < queues + queue_count; ++other) {
        if (other->kind != awaited_kind || other->context != queue->context) continue;
        Place end = end_of(other);
        uint64_t before =
            awaited_kind == LEGACY ? queue->awaited_in_legacy : other->awaited_by_legacy;
        if (end.position == before || end.position <= other->confirmed) continue;
        push(queue, (Entry){.work.kind = WAIT_WORK, .awaited = end});
        if (awaited_kind == LEGACY) queue->awaited_in_legacy = end.position;
        else other->awaited_by_legacy = end.position;
    }
}

// Events

// Remembers where an event was recorded. If `place.queue` is NULL, it forgets the event instead.
void event_recorded(CUevent event, Place place) {
    size_t at = hash(event, 0) % EVENTS;
    pthread_mutex_lock(&events_lock);
    if (place.queue || events[at].event == event) {
        events[at].event = event;
        events[at].place = place;
    }
    pthread_mutex_unlock(&events_lock);
}

// Returns where an event was last recorded. The result's `queue` is NULL if that is unknown.
Place place_of(CUevent event) {
    size_t at = hash(event, 0) % EVENTS;
    pthread_mutex_lock(&events_lock);
    Place place = events[at].event == event ? events[at].place : (Place){0};
    pthread_mutex_unlock(&events_lock);
    return place;
}
