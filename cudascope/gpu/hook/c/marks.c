// The two things that the hook puts in a program's streams to learn how far they have got.
//
// A mark makes the stream write its position to host memory, which outlives a fault. But a mark
// blocks a hardware queue that streams share, so it goes only where the next operation would wait
// anyway. A checkpoint is an event. It blocks nothing, but can't be read after a fault.
#include "hook.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUEUE_SCALE "CUDA_SCALE_LAUNCH_QUEUES"

enum { CHECKPOINTS = 512 };

static bool has_room;
static const char* own_scale;  // the program's value of QUEUE_SCALE, or NULL

typedef struct {
    CUevent event;
    CUcontext owner;
    Place place;  // its `queue` is NULL if the slot is free
    bool is_being_recorded;
} Checkpoint;
static Checkpoint checkpoints[CHECKPOINTS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;  // no driver call is made under it

// The value of QUEUE_SCALE that gives twice the room, or NULL if there is none.
static const char* doubled(const char* scale) {
    if (!scale) return "2x";
    if (!strcmp(scale, "0.25x")) return "0.5x";
    if (!strcmp(scale, "0.5x")) return "1x";
    if (!strcmp(scale, "2x")) return "4x";
    return strcmp(scale, "4x") ? "2x" : NULL;
}

static bool can_scale_queues(void) {
    if (!access("/etc/nv_tegra_release", F_OK)) return false;  // it is reported to hang a Jetson
    int version = 0;
    driver.cuDriverGetVersion(&version);
    return version >= 13000 || library_holds("libcuda.so", QUEUE_SCALE);
}

// Doubles the driver's launch queue, since a mark takes as much room in it as a launch does. If
// that isn't possible, marks are turned off. The driver reads QUEUE_SCALE once, just after it has
// loaded the hook.
void make_room_for_marks(void) {
    const char* scale = getenv(QUEUE_SCALE);
    own_scale = scale ? strdup(scale) : NULL;
    has_room = !is_passive && doubled(scale) && can_scale_queues() &&
               !setenv(QUEUE_SCALE, doubled(scale), true);
    if (!has_room) record("unmarked\t%s", is_passive ? "passive" : "no-room");
}

// Puts QUEUE_SCALE back once the driver has read it, so that child processes don't inherit ours.
void restore_environment(void) {
    if (has_room && own_scale) setenv(QUEUE_SCALE, own_scale, true);
    else if (has_room) unsetenv(QUEUE_SCALE);
}

// Marks the queue's end. The default flags put a memory barrier before the write; without it,
// a mark can land early.
void mark(Queue* queue) {
    uint64_t position = queue->pushed, before = queue->marked;
    CUdeviceptr words = queue->context->marks.on_device;
    if (!has_room || !words || position == before || position <= queue->confirmed) return;
    queue->marked = position;  // first, since the GPU may write it at once
    CUdeviceptr word = words + (queue - queues) * sizeof(uint32_t);
    if (driver.cuStreamWriteValue32(queue->stream, word, position, 0)) queue->marked = before;
    else accept_work((Place){queue, position});
}

// Whether a checkpoint is unused or its work is known to have finished, so its event can be reused.
static bool is_spent(const Checkpoint* checkpoint) {
    Place place = checkpoint->place;
    return !place.queue || place.position <= finished_in(place.queue);
}

static Checkpoint* reserve_checkpoint(CUcontext owner) {
    Checkpoint* found = NULL;
    pthread_mutex_lock(&lock);
    for (Checkpoint* each = checkpoints; !found && each < checkpoints + CHECKPOINTS; ++each) {
        bool fits = !each->event || each->owner == owner;
        if (fits && !each->is_being_recorded && is_spent(each)) found = each;
    }
    if (found) *found = (Checkpoint){found->event, owner, .is_being_recorded = true};
    pthread_mutex_unlock(&lock);
    return found;
}

// Records an event at the queue's end. Returns false if it could not.
bool add_checkpoint(Queue* queue) {
    Checkpoint* checkpoint = has_room ? reserve_checkpoint(queue->owner) : NULL;
    if (!checkpoint) return false;
    Place end = end_of(queue);
    CUevent event = checkpoint->event;
    CUcontext popped;
    if (!event && !driver.cuCtxPushCurrent(queue->owner)) {
        if (driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING)) event = NULL;
        driver.cuCtxPopCurrent(&popped);
    }
    bool recorded = event && !driver.cuEventRecord(event, queue->stream);
    pthread_mutex_lock(&lock);
    *checkpoint = (Checkpoint){event, queue->owner, recorded ? end : (Place){0}, false};
    pthread_mutex_unlock(&lock);
    if (recorded) queue->checkpointed = end.position;
    return recorded;
}

// Notes as finished the work before each checkpoint that has been reached. Returns a fault's code,
// or 0.
CUresult query_checkpoints(void) {
    for (Checkpoint* each = checkpoints; each < checkpoints + CHECKPOINTS; ++each) {
        pthread_mutex_lock(&lock);
        Checkpoint checkpoint = *each;
        pthread_mutex_unlock(&lock);
        if (is_spent(&checkpoint)) continue;
        CUresult result = driver.cuEventQuery(checkpoint.event);
        if (is_sticky(result)) return result;
        if (!result) confirm(checkpoint.place);
    }
    return CUDA_SUCCESS;
}

// Drops the checkpoints of a context that is ending, since their events go with it.
void forget_checkpoints(CUcontext owner) {
    pthread_mutex_lock(&lock);
    for (Checkpoint* each = checkpoints; each < checkpoints + CHECKPOINTS; ++each)
        if (each->owner == owner) *each = (Checkpoint){0};
    pthread_mutex_unlock(&lock);
}
