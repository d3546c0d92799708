// Finds the driver's functions.
#include "hook.h"

#include <dlfcn.h>

struct Driver driver;
bool is_passive;
__thread bool inside;

#define QUOTED(name) #name
#define LOOK_UP(name) found &= (driver.name = dlsym(library, QUOTED(name))) != NULL;

// Fills in `driver`. Returns false if the driver is older than CUDA 12.
bool load_driver(void) {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    bool found = library != NULL;
    if (!found) return false;
    DRIVER_FUNCTIONS(LOOK_UP)
    driver.cuLibraryGetKernelCount = dlsym(library, "cuLibraryGetKernelCount");
    driver.cuLibraryEnumerateKernels = dlsym(library, "cuLibraryEnumerateKernels");
    driver.cuKernelGetName = dlsym(library, "cuKernelGetName");
    driver.cuFuncGetParamInfo = dlsym(library, "cuFuncGetParamInfo");
    driver.cuFuncGetName = dlsym(library, "cuFuncGetName");
    driver.dependencies_of = dlsym(library, "cuGraphNodeGetDependencies_v2");
    driver.add_dependencies = dlsym(library, "cuGraphAddDependencies_v2");
    driver.capture_info = dlsym(library, "cuStreamGetCaptureInfo_v3");
    return found;
}

// Whether an error is a fault: one that ruins the context, so that every later call returns it.
bool is_sticky(int code) {
    static const int STICKY[] = {STICKY_CODES};
    for (size_t at = 0; code && at < LENGTH(STICKY); ++at)
        if (STICKY[at] == code) return true;
    return false;
}

// Whether the stream is being captured into a graph. This asks the driver, since the hook can miss
// a capture: streams can join one through events, and newer drivers have new calls to begin one.
bool is_captured(CUstream stream) {
    CUstreamCaptureStatus status;
    if (stream == CU_STREAM_LEGACY) return false;
    return !driver.cuStreamIsCapturing(stream, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}
