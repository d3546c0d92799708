// Offers each module of a built program to swaps.py, and loads the image that it answers with.
#include "hook.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

// What the runtime hands to the driver, as in the toolkit's fatbinary_section.h.
enum { WRAPPER_MAGIC = 0x466243B1, LINKED = 2 };
typedef struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
} Fatbin;
typedef struct {
    int magic, version;
    const Fatbin *fatbin, *const *linked_from;
} Wrapper;

__thread bool trying_a_swap;

static bool send_fatbin(int peer, const Fatbin* fatbin) {
    uint64_t size = fatbin->header_size + fatbin->size;
    return transfer(peer, true, &size, sizeof size) && transfer(peer, true, fatbin, size);
}

// Sends a module to swaps.py: a line with each GPU's architecture, a line with the library's path,
// and then the fatbins.
static bool offer(int peer, const Wrapper* wrapper, const char* library) {
    for (int device = 0, major, minor;
         !driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                      device) &&
         !driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
         ++device) {
        char arch[32];
        snprintf(arch, sizeof arch, "sm_%d%d ", major, minor);
        if (!send_text(peer, arch)) return false;
    }
    bool sent = send_text(peer, "\n") && send_text(peer, library) && send_text(peer, "\n") &&
                send_fatbin(peer, wrapper->fatbin);
    const Fatbin* const* part = wrapper->version == LINKED ? wrapper->linked_from : NULL;
    for (; sent && part && *part; ++part) sent = send_fatbin(peer, *part);
    return sent && !shutdown(peer, SHUT_WR);
}

static int largest_block(CUkernel kernel) {
    int threads;
    return driver.cuKernelGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel, 0)
               ? -1
               : threads;
}

// Whether each probed kernel allows the same largest block as its original. This asks the driver,
// since only the driver knows the registers of code that it compiles from PTX.
static bool allow_the_same_blocks(CUlibrary original, CUlibrary probed) {
    unsigned count;
    if (!driver.cuLibraryEnumerateKernels) return true;
    if (driver.cuLibraryGetKernelCount(&count, original)) return false;
    CUkernel *kernels = calloc(count + 1, sizeof *kernels), twin;
    bool same = kernels && (!count || !driver.cuLibraryEnumerateKernels(kernels, count, original));
    for (unsigned at = 0; same && at < count; ++at) {
        const char* name;
        same = !driver.cuKernelGetName(&name, kernels[at]) &&
               !driver.cuLibraryGetKernel(&twin, probed, name) &&
               largest_block(kernels[at]) == largest_block(twin);
    }
    free(kernels);
    return same;
}

// Tries loading the probed image, and returns whether it can replace the original. The program's
// own load is lazy, so it would fail too late to fall back on the original.
static bool can_stand_in(const void* image, const Wrapper* wrapper) {
    CUlibrary probed = NULL, original = NULL;
    CUmodule module;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    trying_a_swap = true;
    CUresult result = driver.cuLibraryLoadData(&probed, image, NULL, NULL, 0, NULL, NULL, 0);
    if (!result) result = driver.cuLibraryGetModule(&module, probed);
    if (!result || result == CUDA_ERROR_INVALID_CONTEXT)  // the program has made none yet
        result = driver.cuLibraryLoadData(&original, wrapper, NULL, NULL, 0, NULL, NULL, 0);
    bool alike = !result && allow_the_same_blocks(original, probed);
    if (original) driver.cuLibraryUnload(original);
    if (probed) driver.cuLibraryUnload(probed);
    trying_a_swap = false;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    if (!alike) record("unswapped\t%d", result);
    return alike;
}

// Changes the program's call so that it loads probed code, if swaps.py has some that fits.
void swap_module(cuLibraryLoadData_params* load) {
    const Wrapper* wrapper = load ? load->code : NULL;
    Dl_info place;
    struct link_map* file;
    if (!wrapper || wrapper->magic != WRAPPER_MAGIC || !wrapper->fatbin ||
        !dladdr1(wrapper, &place, (void**)&file, RTLD_DL_LINKMAP))
        return;
    int peer = connect_to("swaps");
    if (peer < 0) return;
    uint64_t size;
    void* image = NULL;  // the driver may read it for as long as the process lives
    bool answered = offer(peer, wrapper, file->l_name) &&
                    transfer(peer, false, &size, sizeof size) && (image = malloc(size)) &&
                    transfer(peer, false, image, size);
    close(peer);
    if (answered && can_stand_in(image, wrapper) && start_using_counters()) load->code = image;
    else free(image);
}
