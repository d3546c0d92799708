// Numbers the host's stack at each call, and writes each distinct one for ../stacks.py to read.
//
// Unwinding takes microseconds, so stacks are cached. The cache notes where on the stack each
// return address was stored. If a later call finds the same addresses there, it has the same stack.
#include "hook.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

enum { MOST_FRAMES = 256, BUCKETS = 4096, MOST_IN_A_BUCKET = 64, MOST_KEPT_BYTES = 32 << 20 };

typedef struct {
    const uintptr_t* place;  // NULL if it was not found on the stack
    uintptr_t address;
} Return;
typedef struct Known {
    struct Known* next;
    uint64_t key;
    uint32_t number, count;
    Return returns[];
} Known;
typedef struct {
    const uintptr_t* below;  // the top of the frame that was seen last
    uint32_t count;
    Return returns[MOST_FRAMES];
} Unwinding;

static Known* buckets[BUCKETS];
static size_t kept_bytes;
static Numbering stacks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((no_sanitize_address)) static _Unwind_Reason_Code note_frame(
    struct _Unwind_Context* frame, void* given) {
    Unwinding* unwinding = given;
    uintptr_t address = _Unwind_GetIP(frame);
    const uintptr_t *top = (void*)_Unwind_GetCFA(frame), *place = top - 1;
    if (!address || unwinding->count == MOST_FRAMES) return _URC_END_OF_STACK;
    if (top <= unwinding->below) return _URC_NO_REASON;  // skip this file's own frames
    // Find where the return address is stored, searching down from the frame's top (on x86-64 it is
    // the top word). Don't search a huge frame: it may span a switch to a signal handler's stack.
    const uintptr_t* lowest = top - unwinding->below < 1 << 14 ? unwinding->below : place;
    while (place >= lowest && *place != address) --place;
    unwinding->returns[unwinding->count++] = (Return){place >= lowest ? place : NULL, address};
    unwinding->below = top;
    return _URC_NO_REASON;
}

// Whether a cached stack is the current one. It compares from the innermost frame outwards, so it
// stops at a mismatch before it can read past the end of a shallower stack.
__attribute__((no_sanitize_address)) static bool is_current(const Known* known) {
    for (uint32_t at = 0; at < known->count; ++at)
        if (*known->returns[at].place != known->returns[at].address) return false;
    return true;
}

static int print_object(struct dl_phdr_info* object, size_t size, void* line) {
    static unsigned long long loads_printed, loads_printing;
    (void)size;
    if (!*object->dlpi_name) loads_printed = loads_printing;  // the program comes first
    loads_printing = object->dlpi_adds;
    if (loads_printed == loads_printing) return 1;
    for (int at = 0; at < object->dlpi_phnum && !strchr(object->dlpi_name, '\n'); ++at) {
        const ElfW(Phdr)* part = &object->dlpi_phdr[at];
        if (part->p_type == PT_LOAD && part->p_flags & PF_X)
            fprintf(line, "object\t%lx\t%lx\t%lx\t%s\n", object->dlpi_addr,
                    object->dlpi_addr + part->p_vaddr, part->p_memsz, object->dlpi_name);
    }
    return 0;
}

static int count_unloads(struct dl_phdr_info* object, size_t size, void* count) {
    (void)size;
    *(uint64_t*)count = object->dlpi_subs;
    return 1;
}

// Numbers a stack. If it is new, writes it, after the loaded libraries if those have changed.
static uint32_t numbered(const Unwinding* stack) {
    static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
    uint64_t key = 0;  // after an unload, another library can have the same addresses
    dl_iterate_phdr(count_unloads, &key);
    for (uint32_t at = 0; at < stack->count; ++at) key = mixed(key, stack->returns[at].address);
    bool is_new;
    uint32_t number = number_for(&stacks, key, &is_new);
    Text text;
    if (!is_new || !open_text(&text)) return number;
    pthread_mutex_lock(&writing);
    dl_iterate_phdr(print_object, text.file);
    fprintf(text.file, "native\t%u", number);
    for (uint32_t at = 0; at < stack->count; ++at)
        fprintf(text.file, "\t%lx", stack->returns[at].address);
    fputc('\n', text.file);
    record_frames(&text);
    pthread_mutex_unlock(&writing);
    return number;
}

// Looks for the current stack in a bucket, and moves it to the front. Returns NULL if it is new.
static Known* find(Known** bucket, uint64_t key) {
    for (Known** link = bucket; *link; link = &(*link)->next) {
        Known* known = *link;
        if (known->key != key || !is_current(known)) continue;
        *link = known->next;
        known->next = *bucket;
        return *bucket = known;
    }
    return NULL;
}

static size_t size_of(uint32_t count) { return sizeof(Known) + count * sizeof(Return); }

// Puts a stack at the front of a bucket. If there is no room, the bucket's last one makes way.
static void keep(Known** bucket, uint64_t key, uint32_t number, const Unwinding* stack) {
    for (uint32_t at = 0; at < stack->count; ++at)
        if (!stack->returns[at].place) return;
    Known** last = bucket;
    int length = 1;
    for (; *last && (*last)->next; last = &(*last)->next) ++length;
    if (*last && (length >= MOST_IN_A_BUCKET || kept_bytes > MOST_KEPT_BYTES)) {
        kept_bytes -= size_of((*last)->count);
        free(*last);
        *last = NULL;
    }
    Known* known = malloc(size_of(stack->count));
    if (!known) return;
    *known = (Known){*bucket, key, number, stack->count};
    memcpy(known->returns, stack->returns, stack->count * sizeof(Return));
    kept_bytes += size_of(stack->count);
    *bucket = known;
}

static uint32_t native_stack(const void* bottom, uint32_t kernel) {
    static __thread char thread;
    uint64_t key = mixed(mixed((uintptr_t)bottom, (uintptr_t)&thread), kernel);
    Known** bucket = &buckets[key % BUCKETS];
    pthread_mutex_lock(&lock);
    Known* known = find(bucket, key);
    uint32_t number = known ? known->number : 0;
    pthread_mutex_unlock(&lock);
    if (known) return number;

    Unwinding stack;
    stack.below = bottom, stack.count = 0;
    _Unwind_Backtrace(note_frame, &stack);
    number = numbered(&stack);
    pthread_mutex_lock(&lock);
    keep(bucket, key, number, &stack);
    pthread_mutex_unlock(&lock);
    return number;
}

// Returns an id for the calling thread's stack: the native stack's number in the high 16 bits, and
// the Python stack's in the low. `kernel` is the kernel being launched, or 0. It only speeds up the
// cache lookup.
__attribute__((noinline)) uint32_t current_stack(uint32_t kernel) {
    if (is_forked_child) return 0;
    return native_stack(__builtin_frame_address(0), kernel) << 16 | python_stack();
}
