// Keeps recent launches' argument bytes in a ring, and says what the pointers among them point to.
#include "hook.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RING_BYTES = 4 << 20, MOST_PARAMETERS = 1024, LOWEST_ADDRESS = 1 << 16 };

static _Alignas(8) char ring[RING_BYTES + MOST_ARGUMENT_BYTES];  // so that no launch's bytes wrap
static _Atomic uint64_t ring_end = 8;                            // position 0 means none

// Asks the driver where a kernel's parameters lie. Returns NULL before CUDA 12.4, which can't say.
Parameters* parameters_of(CUfunction function) {
    if (!function || !driver.cuFuncGetParamInfo) return NULL;
    Parameters* made = calloc(1, sizeof *made + MOST_PARAMETERS * sizeof *made->each);
    for (size_t offset, size; made && made->count < MOST_PARAMETERS; ++made->count) {
        if (driver.cuFuncGetParamInfo(function, made->count, &offset, &size)) break;
        if (offset + size > MOST_ARGUMENT_BYTES) break;
        made->each[made->count].offset = offset;
        made->each[made->count].size = size;
        made->key = mixed(made->key, offset << 32 | size);
        if (offset + size > made->bytes) made->bytes = offset + size;
    }
    return made ? realloc(made, sizeof *made + made->count * sizeof *made->each) : NULL;
}

// Copies a launch's arguments, which come one by one or packed in `extra`.
static bool pack(char* to, const Parameters* parameters, const Launch* launch, bool careful) {
    void *packed = NULL, *pair[2];
    size_t packed_size = 0;
    for (void** at = launch->arguments ? NULL : launch->extra; at; at += 2) {
        if (!read_bytes(pair, at, sizeof *pair, careful) || pair[0] == CU_LAUNCH_PARAM_END) break;
        if (!read_bytes(pair, at, sizeof pair, careful)) return false;
        if (pair[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = pair[1];
        else if (pair[0] != CU_LAUNCH_PARAM_BUFFER_SIZE) return false;
        else if (!read_bytes(&packed_size, pair[1], sizeof packed_size, careful)) return false;
    }
    if (!launch->arguments)
        return packed && packed_size >= parameters->bytes &&
               read_bytes(to, packed, parameters->bytes, careful);
    for (unsigned at = 0; at < parameters->count; ++at) {
        void* value;
        if (!read_bytes(&value, launch->arguments + at, sizeof value, careful) || !value)
            return false;
        if (!read_bytes(to + parameters->each[at].offset, value, parameters->each[at].size,
                        careful))
            return false;
    }
    return true;
}

// Copies a launch's arguments into the ring, and returns their position, or 0 on failure. Pass
// `careful` if the driver has not accepted the launch, since its argument pointers may be bad.
uint64_t keep_arguments(const Parameters* parameters, const Launch* launch, bool careful) {
    if (!parameters || !parameters->count) return 0;
    uint64_t size = (parameters->bytes + 7) & ~7u;
    uint64_t position = atomic_fetch_add_explicit(&ring_end, size, memory_order_relaxed);
    return pack(ring + position % RING_BYTES, parameters, launch, careful) ? position : 0;
}

static void print_pointer(FILE* line, unsigned offset, uint64_t address, uint64_t launch) {
    Allocation found;
    char byte;
    if (address < LOWEST_ADDRESS || address >> 57) return;
    if (find_allocation(address, launch, &found)) {
        bool is_freed = found.freed_after < launch;
        fprintf(line, "%u:%s:%lu:%lu:%u ", offset, is_freed ? "freed" : found.kind, found.size,
                address - found.start, is_freed ? found.freed_by : 0);
    } else if (read_safely(&byte, (void*)address, 1)) {
        fprintf(line, "%u:host:0:0:0 ", offset);
    } else if (!knows_every_allocation(launch)) {
        fprintf(line, "%u:unknown:0:0:0 ", offset);
    }
}

// Prints the parameters' offsets and sizes, their bytes, and what each pointer pointed to at launch
// number `launch`. Returns false and prints nothing if the bytes are no longer in the ring.
bool print_arguments(FILE* line, const Parameters* parameters, uint64_t position, uint64_t launch) {
    _Alignas(8) unsigned char bytes[MOST_ARGUMENT_BYTES];
    if (!position) return false;
    memcpy(bytes, ring + position % RING_BYTES, parameters->bytes);
    if (ring_end - position > RING_BYTES - MOST_ARGUMENT_BYTES) return false;
    for (unsigned at = 0; at < parameters->count; ++at)
        fprintf(line, "%u:%u ", parameters->each[at].offset, parameters->each[at].size);
    fputc('\t', line);
    print_hex(line, bytes, parameters->bytes);
    fputc('\t', line);
    for (unsigned offset = 0; offset + 8 <= parameters->bytes; offset += 8)
        print_pointer(line, offset, *(uint64_t*)(bytes + offset), launch);
    return true;
}
