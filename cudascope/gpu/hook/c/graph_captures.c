// Pauses the hook's stream queries while the program captures a graph. A query would invalidate the
// capture.
#include "hook.h"

enum { CAPTURES = 256 };

// The keys of the streams on which a capture began. Each stands for one `pause_queries(1)`.
static uintptr_t origins[CAPTURES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Replaces the first key that equals `from` with `to`, or returns false if there is none.
// A key of 0 is a free slot.
static bool replace_origin(uintptr_t from, uintptr_t to) {
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < CAPTURES && origins[at] != from) ++at;
    if (at < CAPTURES) origins[at] = to;
    pthread_mutex_unlock(&lock);
    return at < CAPTURES;
}

bool is_capturing_a_graph(void) {
    pthread_mutex_lock(&lock);
    int at = 0;
    while (at < CAPTURES && !origins[at]) ++at;
    pthread_mutex_unlock(&lock);
    return at < CAPTURES;
}

// Pauses queries. Call it before the driver begins the capture. If `origins` is full, the pause
// never ends.
void capture_beginning(CUstream stream) {
    pause_queries(1);
    replace_origin(0, key_of(stream));
}

// Ends the pause for this stream's capture. Does nothing if the hook didn't see the capture begin.
void capture_over(CUstream stream) {
    uintptr_t key = key_of(stream);
    if (key && replace_origin(key, 0)) pause_queries(-1);
}
