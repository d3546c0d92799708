// A stream's work in order, and how much of it is known to have finished.
#pragma once

// The entries kept per stream. The driver blocks a launch long before a stream holds this many.
enum { RING = 8192 };
typedef enum { NON_BLOCKING, BLOCKING, LEGACY } StreamKind;
typedef struct Queue Queue;

// One entry of a queue. Positions count from 1, and don't restart when the queue is reused for
// another stream.
typedef struct {
    Queue* queue;  // NULL for no place
    uint64_t position;
} Place;

typedef struct {
    Work work;
    bool is_marked;      // a mark precedes it, so it can't start until that mark is written
    uint64_t arguments;  // the position of its arguments in arguments.c's ring, or 0
    Place awaited;       // for a wait, what must finish first, if that is known
} Entry;

struct Queue {
    pthread_mutex_t lock;      // keeps a launch and its mark together where threads share a stream
    _Atomic uintptr_t key;     // 0 once the stream is destroyed
    Context* _Atomic context;  // NULL for a free slot
    _Atomic(CUcontext) owner;  // that context's handle, or a green context within it
    _Atomic(CUstream) stream;
    _Atomic StreamKind kind;
    Entry* ring;
    _Atomic uint64_t pushed;     // the position of the last entry
    _Atomic uint64_t accepted;   // the last entry that the driver has accepted
    _Atomic uint64_t marked;     // the last entry with a mark after it
    _Atomic uint64_t confirmed;  // the last entry that a wait or a query found finished
    uint64_t awaited_in_legacy;  // the legacy-stream position that this stream last waited for
    _Atomic uint64_t awaited_by_legacy;
    bool ends_in_a_copy;  // the last entry, not counting waits, is a copy
    uint64_t last_launch;
    uint64_t checkpointed;  // the last entry with a checkpoint after it
    uint64_t settled;       // how far `settle_queues` has read
};

extern Queue queues[MOST_STREAMS];
extern _Atomic unsigned queue_count;
uintptr_t key_of(CUstream stream);
Queue* find_queue(CUstream stream);
Queue* lock_queue(CUstream stream, CUcontext current);  // NULL if it can't be followed
Entry* push(Queue* queue, Entry entry);
void accept_work(Place place);
void follow_default_stream(Queue* queue);
Place end_of(Queue* queue);
uint64_t finished_in(Queue* queue);
bool is_busy(Queue* queue);
bool has_unfinished_work(void);
void confirm(Place place);
void settle_queues(void);
void close_queues(CUcontext owner);
void event_recorded(CUevent event, Place place);
Place place_of(CUevent event);
