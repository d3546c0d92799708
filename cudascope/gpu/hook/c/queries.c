// Asks the driver which streams have finished. A stream's last launch has no mark after it, so
// without these queries it would seem to be running for ever.
#include "hook.h"

static pthread_mutex_t querying = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int pauses;

// Pauses the queries if `by` is 1, or ends a pause if it is -1. A query would invalidate a graph
// capture, and must not use a stream or context that is being destroyed. This waits for any query
// in progress, so call it before the driver takes its own locks.
void pause_queries(int by) {
    pthread_mutex_lock(&querying);
    pauses += by;
    pthread_mutex_unlock(&querying);
}

// Queries a context's legacy stream. The legacy stream is ready only when the blocking streams of
// its context are too. That covers per-thread streams, which no other thread can name.
static CUresult query_legacy_stream(const Context* context) {
    uint64_t ends[MOST_STREAMS];
    unsigned count = queue_count;
    for (unsigned at = 0; at < count; ++at) {
        bool is_covered = queues[at].context == context && queues[at].kind != NON_BLOCKING;
        ends[at] = is_covered ? queues[at].accepted : 0;
    }
    CUresult result = driver.cuStreamQuery(CU_STREAM_LEGACY);
    for (unsigned at = 0; !result && at < count; ++at) confirm((Place){&queues[at], ends[at]});
    return result;
}

// Asks the driver about `stream`, and confirms the queue's work if that has finished.
static CUresult query(Queue* queue, CUstream stream) {
    if (stream == CU_STREAM_LEGACY && queue->kind != NON_BLOCKING)
        return query_legacy_stream(queue->context);
    Place end = end_of(queue);
    // The queue may now belong to another stream, or a capture may have begun unknown to CUPTI.
    if ((stream != CU_STREAM_LEGACY && stream != queue->stream) || is_captured(stream))
        return CUDA_ERROR_NOT_READY;
    CUresult result = driver.cuStreamQuery(stream);
    if (!result) confirm(end);
    return result;
}

// Queries a stream that the calling thread is using. Gives CUDA_ERROR_NOT_PERMITTED during a pause.
CUresult query_own_stream(Queue* queue) {
    pthread_mutex_lock(&querying);
    CUresult result = pauses ? CUDA_ERROR_NOT_PERMITTED : query(queue, queue->stream);
    pthread_mutex_unlock(&querying);
    return result;
}

// Queries a queue in its own context. The legacy stream stands in for a blocking stream that this
// thread can't name: another thread's default stream, or one that was destroyed.
static CUresult query_from_another_thread(Queue* queue) {
    CUstream stream = queue->stream;
    if (stream == CU_STREAM_PER_THREAD || !queue->key) {
        if (queue->kind == NON_BLOCKING) return CUDA_ERROR_NOT_READY;
        stream = CU_STREAM_LEGACY;
    }
    CUcontext popped;
    if (driver.cuCtxPushCurrent(queue->owner)) return CUDA_ERROR_NOT_READY;
    CUresult result = query(queue, stream);
    driver.cuCtxPopCurrent(&popped);
    return result;
}

// Confirms each stream that has finished. Returns a fault's code, or 0.
CUresult query_streams(void) {
    CUresult result = CUDA_SUCCESS;
    for (Queue* queue = queues; queue < queues + queue_count && !is_sticky(result); ++queue) {
        pthread_mutex_lock(&querying);
        if (!pauses && is_busy(queue)) result = query_from_another_thread(queue);
        pthread_mutex_unlock(&querying);
    }
    pthread_mutex_lock(&querying);
    if (!pauses && !is_sticky(result) && has_unfinished_work()) result = query_checkpoints();
    pthread_mutex_unlock(&querying);
    return is_sticky(result) ? result : CUDA_SUCCESS;
}
