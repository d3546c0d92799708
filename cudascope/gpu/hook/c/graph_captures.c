// Keeps the hook's queries paused while the program captures a graph, which a query would spoil.
#include "hook.h"

enum { CAPTURES = 256 };

// The keys of the streams on which a capture began. Each holds one pause.
static uintptr_t origins[CAPTURES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Changes the first key that is `from`, where 0 is a free slot. Returns false if none is.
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

// Call it before the driver begins the capture. With no free slot, the pause never ends.
void capture_beginning(CUstream stream) {
    pause_queries(1);
    replace_origin(0, key_of(stream));
}

// Ends this stream's pause. A capture that the hook did not hear begin has none.
void capture_over(CUstream stream) {
    uintptr_t key = key_of(stream);
    if (key && replace_origin(key, 0)) pause_queries(-1);
}
