// Pauses the program before and after a launch, while ../capturing.py copies what it needs.
//
// The hook offers a launch, and then answers requests until it is told to go on. Each answer is one
// line. Memory goes through the "window", a file that both processes map.
#include "hook.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LIMITS = 7 };

static int peer = -1;
static char* window;
static uint64_t
    offered_from[MOST_KERNELS];  // a kernel's launches before this number are not wanted
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;  // other threads' launches wait for it
static __thread uint32_t held_kernel;  // the one that this thread is capturing, or 0

__attribute__((format(printf, 1, 2))) static void answer(const char* format, ...) {
    char* line;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0 || !send_text(peer, line)) shutdown(peer, SHUT_RDWR);
    if (length >= 0) free(line);
}

static bool connect_once(void) {
    static bool has_tried;
    if (has_tried) return peer >= 0;
    has_tried = true;
    int folder = open_records_folder(), file = openat(folder, "window", O_RDWR | O_CLOEXEC);
    window = mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    close(folder);
    if (window == MAP_FAILED || (peer = connect_to("captures")) < 0) return false;
    answer("%s\n", record_stem());
    return true;
}

// Waits for all of the context's work, and updates the records. Returns the wait's error code.
static CUresult settle(void) {
    CUresult result = driver.cuCtxSynchronize();
    collect_counters(true);
    if (is_sticky(result)) fault_seen(result, NULL);
    return result;
}

static void print_allocation(const Allocation* each, void* line) {
    int device = -1;
    driver.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, each->start);
    fprintf(line, "%lu:%lu:%s:%d:%d ", each->start, each->size, each->kind, each->is_mapping,
            device);
}

// Answers with the launch's shape, stack, limits and arguments, and with all live allocations.
static void describe(const Launch* launch, uint32_t kernel) {
    Text text;
    if (!open_text(&text)) return answer("\n");
    uint64_t number = launches_so_far() + 1;
    fprintf(text.file, "%d\t%u\t%d\t", settle(), current_stack(kernel),
            knows_every_allocation(number));
    fprintf(text.file, SHAPE_FORMAT "\t", SHAPE(launch->shape));
    size_t value;
    for (int limit = 0; limit < LIMITS; ++limit)
        if (!driver.cuCtxGetLimit(&value, limit)) fprintf(text.file, "%d:%zu ", limit, value);
    fputc('\t', text.file);
    each_allocation(print_allocation, text.file);
    fputc('\t', text.file);
    const Parameters* parameters = kernel_parameters(kernel);
    print_arguments(text.file, parameters, keep_arguments(parameters, launch, true), number);
    answer("%s\n", fclose(text.file) ? "" : text.bytes);
    free(text.bytes);
}

// Answers with the address of the variable whose name is in the window, or with 0.
static void find_variable(const Launch* launch) {
    CUmodule module;
    CUdeviceptr address;
    bool failed = driver.cuFuncGetModule(&module, function_of(launch->function)) ||
                  driver.cuModuleGetGlobal(&address, NULL, module, window);
    answer("%llu\n", failed ? 0 : address);
}

// Answers requests. Returns true if cudascope wants to be called again once the launch has ended.
static bool serve(const Launch* launch, uint32_t kernel) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    Request request = {0};
    while (transfer(peer, false, &request, sizeof request) && request.kind > LAUNCH_REQUEST) {
        if (request.kind == DESCRIBE_REQUEST) describe(launch, kernel);
        else if (request.kind == VARIABLE_REQUEST) find_variable(launch);
        else answer("%d\n", driver.cuMemcpy((CUdeviceptr)window, request.address, request.size));
        request = (Request){0};
    }
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (request.kind == NO_REQUEST) offered_from[kernel] = UINT64_MAX;  // cudascope has gone
    if (request.kind == PASS_REQUEST) offered_from[kernel] = request.address;
    return request.kind == LAUNCH_REQUEST;
}

// Offers a launch that is about to be made. None is offered during the capture of a graph, which
// waiting for the context would spoil.
void offer_launch(Api api, const CUpti_CallbackData* call) {
    Launch launch = launch_of(api, call);
    if (is_forked_child || !launch.function || is_capturing_a_graph()) return;
    uint32_t kernel = kernel_number(launch.function, call->symbolName, device_of(call->context));
    pthread_mutex_lock(&lock);
    uint64_t number = launches_so_far() + 1;
    if (kernel && number >= offered_from[kernel] && connect_once()) {
        answer("%lu\t%u\t%s\n", number, kernel, kernel_symbol(kernel));
        if (serve(&launch, kernel)) held_kernel = kernel;
    }
    if (!held_kernel) pthread_mutex_unlock(&lock);
}

// If this thread's launch is being captured, waits for it and says how it ended. `code` is what the
// launch call returned.
void offer_result(Api api, const CUpti_CallbackData* call, int code) {
    if (!held_kernel) return;
    Launch launch = launch_of(api, call);
    answer("%d\n", code ?: (int)settle());
    serve(&launch, held_kernel);
    held_kernel = 0;
    pthread_mutex_unlock(&lock);
}
