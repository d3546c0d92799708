// Numbers each kernel, and counts its launches and refusals in fixed tables.
#include "hook.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Once a kernel has GRIDS_KEPT shapes, its new shapes are counted without regard to their grid.
enum { HANDLES = 16384, GRIDS_KEPT = 16, SHAPES_KEPT = 32 };

typedef struct {
    char* symbol;
    size_t hash;
    int figures[3];  // to tell apart kernels with one symbol, such as Triton's variants
    CUdevice device;
    bool located;
    Parameters* parameters;  // NULL if they are unknown
    uint32_t shape_count, shapes[SHAPES_KEPT];
} Kernel;

bool lists_kernels, is_locating, is_capturing;
static Kernel kernels[MOST_KERNELS];
static uint32_t kernel_count;
static struct {
    void* handle;
    uint64_t generation;
    uint32_t kernel;
    CUdevice device;
} handles[HANDLES];
static struct {
    Shape shape;
    char* symbol;
    int code;
    CUdevice device;
} refusals[MOST_REFUSALS];
static int refusal_count;
static uint64_t generation;  // counts unloads, after which handles may be reused
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int attribute(CUfunction function, CUfunction_attribute which) {
    int value;
    return function && !driver.cuFuncGetAttribute(&value, which, function) ? value : -1;
}

// The function behind a launch's handle, or NULL. The handle is a CUfunction or a CUkernel, and
// only a call can tell which.
CUfunction function_of(void* handle) {
    CUfunction function = handle;
    bool direct = !handle || attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS) >= 0;
    return direct || !driver.cuKernelGetFunction(&function, handle) ? function : NULL;
}

const char* symbol_of(void* handle) {
    const char* symbol;
    CUfunction function = driver.cuFuncGetName ? function_of(handle) : NULL;
    return function && !driver.cuFuncGetName(&symbol, function) ? symbol : "";
}

#define FIGURES_FORMAT "%d %d %d %d %d %d %d %d %d"
#define FIGURES(function)                                                     \
    attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS),                          \
        attribute(function, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),             \
        attribute(function, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES),              \
        attribute(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),         \
        attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES), \
        attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),        \
        attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),       \
        attribute(function, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH),        \
        attribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)

// Whether --locate looks for this kernel. $CUDASCOPE_LOCATE names a file with one symbol on each
// line.
static bool is_listed(const char* symbol) {
    const char* path = getenv("CUDASCOPE_LOCATE");
    FILE* file = path ? fopen(path, "re") : NULL;
    if (!file) return false;
    char* line = NULL;
    size_t size, length = strlen(symbol);
    bool found = false;
    while (!found && getline(&line, &size, file) > 0)
        found = !strncmp(line, symbol, length) && line[length] == '\n';
    free(line);
    fclose(file);
    return found;
}

static size_t hash_of(const char* symbol) {
    size_t sum = 0;
    while (*symbol) sum = sum * 31 + *symbol++;
    return sum;
}

// Finds the number of the kernel with this symbol on a device, or returns 0. If several match, it
// picks the one with the nearest register count.
uint32_t kernel_named(const char* symbol, int registers, CUdevice device) {
    size_t sum = symbol ? hash_of(symbol) : 0;
    uint32_t best = 0;
    pthread_mutex_lock(&lock);
    for (uint32_t number = 1; symbol && number <= kernel_count; ++number) {
        if (kernels[number].hash != sum || strcmp(kernels[number].symbol, symbol)) continue;
        if (kernels[number].device != device) continue;
        int distance = abs(kernels[number].figures[0] - registers);
        if (!best || distance < abs(kernels[best].figures[0] - registers)) best = number;
    }
    pthread_mutex_unlock(&lock);
    return best;
}

static uint64_t key_in(const Parameters* parameters) { return parameters ? parameters->key : 0; }

// Finds a kernel's number by its symbol, figures, parameters and device. A new kernel is numbered
// and logged.
static uint32_t identify(void* handle, const char* symbol, CUdevice device) {
    CUfunction function = function_of(handle);
    int figures[] = {FIGURES(function)};
    if (!symbol) symbol = symbol_of(handle);
    size_t sum = hash_of(symbol);
    Parameters* parameters = parameters_of(function);
    pthread_mutex_lock(&lock);
    uint32_t number = kernel_count;
    while (number && !(kernels[number].hash == sum && kernels[number].device == device &&
                       !strcmp(kernels[number].symbol, symbol) &&
                       key_in(kernels[number].parameters) == key_in(parameters) &&
                       !memcmp(kernels[number].figures, figures, sizeof kernels->figures)))
        --number;
    bool is_new = !number && kernel_count + 1 < MOST_KERNELS;
    if (is_new) {
        number = ++kernel_count;
        kernels[number] = (Kernel){strdup(symbol),
                                   sum,
                                   {figures[0], figures[1], figures[2]},
                                   device,
                                   .located = is_listed(symbol),
                                   .parameters = parameters};
        record("kernel\t%u\t%d\t" FIGURES_FORMAT "\t%s", number, device, figures[0], figures[1],
               figures[2], figures[3], figures[4], figures[5], figures[6], figures[7], figures[8],
               symbol);
    }
    pthread_mutex_unlock(&lock);
    if (!is_new) free(parameters);
    return number;
}

// The number of the kernel behind a handle, or 0 if the table is full. Handles are cached.
uint32_t kernel_number(void* handle, const char* symbol, CUdevice device) {
    size_t at = hash(handle, device) % HANDLES;
    uint64_t now = __atomic_load_n(&generation, __ATOMIC_RELAXED);
    pthread_mutex_lock(&lock);
    bool known = handles[at].handle == handle && handles[at].device == device &&
                 handles[at].generation == now;
    uint32_t number = handles[at].kernel;
    pthread_mutex_unlock(&lock);
    if (known) return number;
    number = identify(handle, symbol, device);
    pthread_mutex_lock(&lock);
    handles[at].handle = handle;
    handles[at].device = device;
    handles[at].generation = now;
    handles[at].kernel = number;
    pthread_mutex_unlock(&lock);
    return number;
}

const char* kernel_symbol(uint32_t kernel) { return kernel ? kernels[kernel].symbol : ""; }

const Parameters* kernel_parameters(uint32_t kernel) { return kernels[kernel].parameters; }

bool is_located(uint32_t kernel) { return kernels[kernel].located; }

// Finds or adds the launch count for one shape of a kernel. Returns NULL if the shape is new and
// there is no room, as when the kernel already has `most` shapes.
static ShapeTotals* totals_for(uint32_t number, const Shape* shape, uint32_t most) {
    Kernel* kernel = &kernels[number];
    for (uint32_t at = 0; at < kernel->shape_count; ++at) {
        ShapeTotals* known = &totals->shapes[kernel->shapes[at]];
        if (!memcmp(&known->shape, shape, sizeof *shape)) return known;
    }
    if (kernel->shape_count >= most || totals->shapes_used >= MOST_SHAPES) return NULL;
    kernel->shapes[kernel->shape_count++] = totals->shapes_used;
    totals->shapes[totals->shapes_used] = (ShapeTotals){0, number, *shape};
    return &totals->shapes[totals->shapes_used++];
}

void count_launch(uint32_t kernel, const Shape* shape, uint32_t stack) {
    pthread_mutex_lock(&lock);
    if (!totals->kernels[kernel].launches++) totals->kernels[kernel].first_stack = stack;
    ShapeTotals* counted = totals_for(kernel, shape, GRIDS_KEPT);
    if (!counted) {
        Shape any_grid = *shape;
        memset(any_grid.grid, 0, sizeof any_grid.grid);
        counted = totals_for(kernel, &any_grid, SHAPES_KEPT);
    }
    if (counted) ++counted->launches;
    pthread_mutex_unlock(&lock);
}

static void record_refused_arguments(int index, CUfunction function, const Launch* launch) {
    Parameters* parameters = parameters_of(function);
    uint64_t position = keep_arguments(parameters, launch, true);
    Text text;
    if (position && open_text(&text)) {
        bool is_printed = print_arguments(text.file, parameters, position, launches_so_far() + 1);
        if (!fclose(text.file) && is_printed) record("arguments\t%d\t%s", index, text.bytes);
        free(text.bytes);
    }
    free(parameters);
}

// Counts a refused launch. Repeats with the same kernel, shape, device and code are logged once.
void launch_refused(const Launch* launch, const char* symbol, int code, CUdevice device) {
    pthread_mutex_lock(&lock);
    int index = 0;
    while (index < refusal_count &&
           !(refusals[index].code == code && refusals[index].device == device &&
             !strcmp(refusals[index].symbol, symbol) &&
             !memcmp(&refusals[index].shape, &launch->shape, sizeof launch->shape)))
        ++index;
    bool first = index == refusal_count && index < MOST_REFUSALS;
    if (first) {
        refusals[refusal_count].shape = launch->shape;
        refusals[refusal_count].symbol = strdup(symbol);
        refusals[refusal_count].device = device;
        refusals[refusal_count++].code = code;
    }
    ++*(index < MOST_REFUSALS ? &totals->refusals[index] : &totals->unrecorded);
    pthread_mutex_unlock(&lock);
    if (!first) return;

    CUfunction function = function_of(launch->function);
    record("refused\t%d\t%d\t%lu\t%lu\t%u\t%d\t" FIGURES_FORMAT "\t%s\t" SHAPE_FORMAT, index, code,
           launches_so_far() + 1, nanoseconds(), current_stack(0), device, FIGURES(function),
           symbol, SHAPE(launch->shape));
    record_refused_arguments(index, function, launch);
}

// Empties the cache of handles.
void code_unloaded(void) { __atomic_add_fetch(&generation, 1, __ATOMIC_RELAXED); }
