// Remembers the program's allocations, since after a fault the driver won't say what a pointer is.
#include "hook.h"

#include <search.h>
#include <stdlib.h>

enum { MOST_LIVE = 1 << 18, FREED_KEPT = 1 << 14 };

static void* live;  // a tree of Allocation, by address
static size_t live_count;
static Allocation freed[FREED_KEPT];
static uint64_t freed_count;
static bool has_left_some_out;
// Entries of `freed` before this one are unreliable: unrecorded memory may have reused the address.
static uint64_t trusted_from;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Two allocations that overlap compare as equal.
static int by_address(const void* left, const void* right) {
    const Allocation *one = left, *other = right;
    return one->start >= other->start + other->size ? 1 : -(other->start >= one->start + one->size);
}

static Allocation* overlapping(uint64_t start, uint64_t size) {
    Allocation** found = tfind(&(Allocation){start, size}, &live, by_address);
    return found ? *found : NULL;
}

static void retire(Allocation* allocation, uint32_t stack) {
    tdelete(allocation, &live, by_address);
    --live_count;
    allocation->freed_after = launches_so_far();
    allocation->freed_by = stack;
    freed[freed_count++ % FREED_KEPT] = *allocation;
    free(allocation);
}

// Records an allocation. Its `owner` is the context whose destruction will free it, or NULL.
void memory_allocated(Allocation made) {
    if (!made.size) return;
    made.made_after = launches_so_far(), made.freed_after = UINT64_MAX;
    pthread_mutex_lock(&lock);
    for (Allocation* stale; (stale = overlapping(made.start, made.size));) retire(stale, 0);
    Allocation* kept = live_count < MOST_LIVE ? malloc(sizeof made) : NULL;
    if (kept) *kept = made;
    if (kept && tsearch(kept, &live, by_address)) {
        ++live_count;
    } else {
        free(kept);
        has_left_some_out = true, trusted_from = freed_count;
    }
    pthread_mutex_unlock(&lock);
}

// Records that the program has some valid memory whose address or size is unknown.
void memory_left_out(void) {
    if (is_forked_child) return;
    pthread_mutex_lock(&lock);
    has_left_some_out = true, trusted_from = freed_count;
    pthread_mutex_unlock(&lock);
}

// Records a free of the allocation at `start`. With a `size`, it covers all allocations in that
// range. Call it before the driver frees the memory, after which another thread may get the
// address.
void memory_freed(uint64_t start, uint64_t size) {
    if (is_forked_child) return;
    uint32_t stack = current_stack(0);
    pthread_mutex_lock(&lock);
    for (Allocation* each; (each = overlapping(start, size ?: 1)) && each->start >= start;)
        retire(each, stack);
    pthread_mutex_unlock(&lock);
}

static Allocation** listing;
static size_t listed;

static void add_to_listing(const void* node, VISIT visit, int depth) {
    (void)depth;
    if (visit == postorder || visit == leaf) listing[listed++] = *(Allocation* const*)node;
}

// Fills `listing` with the live allocations, by address. The caller must hold the lock, and must
// free `listing`.
static void list_live(void) {
    listed = 0;
    if ((listing = calloc(live_count + 1, sizeof *listing))) twalk(live, add_to_listing);
}

// Records that a context's allocations were freed when it was destroyed.
void memory_gone_with(CUcontext owner) {
    uint32_t stack = current_stack(0);
    pthread_mutex_lock(&lock);
    list_live();
    for (size_t at = 0; at < listed; ++at)
        if (listing[at]->owner == owner) retire(listing[at], stack);
    free(listing);
    pthread_mutex_unlock(&lock);
}

// Calls `visit` with each live allocation and `data`, in the order of their addresses.
void each_allocation(void (*visit)(const Allocation*, void*), void* data) {
    pthread_mutex_lock(&lock);
    list_live();
    for (size_t at = 0; at < listed; ++at) visit(listing[at], data);
    free(listing);
    pthread_mutex_unlock(&lock);
}

// Finds the newest allocation that contains `address` and was made before launch number `launch`.
// It may have been freed since.
bool find_allocation(uint64_t address, uint64_t launch, Allocation* found) {
    pthread_mutex_lock(&lock);
    const Allocation* best = overlapping(address, 1);
    if (best && best->made_after >= launch) best = NULL;
    for (uint64_t age = 1; !best && age <= freed_count && age <= FREED_KEPT; ++age) {
        const Allocation* each = &freed[(freed_count - age) % FREED_KEPT];
        if (each->freed_after < launch && freed_count - age < trusted_from) break;
        if (address - each->start < each->size && each->made_after < launch) best = each;
    }
    if (best) *found = *best;
    pthread_mutex_unlock(&lock);
    return best != NULL;
}

// Whether every allocation that was live at launch number `launch` is still on record.
bool knows_every_allocation(uint64_t launch) {
    pthread_mutex_lock(&lock);
    bool has_forgotten =
        freed_count > FREED_KEPT && freed[freed_count % FREED_KEPT].freed_after >= launch;
    bool answer = !has_left_some_out && !has_forgotten;
    pthread_mutex_unlock(&lock);
    return answer;
}
