// Keeps the end of what the driver and Python write to stderr: failed asserts and tracebacks.
//
// Each write still goes where it would have gone, so the program keeps its own terminal.
#include "hook.h"

#include <dlfcn.h>
#include <unistd.h>

static FILE* drivers_stderr;

// Copies bytes into the ring. It takes no lock, since a signal handler may write.
static void keep(const char* bytes, size_t size) {
    uint64_t start = __atomic_fetch_add(&totals->stderr_bytes, size, __ATOMIC_RELAXED);
    for (size_t at = size > STDERR_KEPT ? size - STDERR_KEPT : 0; at < size; ++at)
        totals->stderr_ring[(start + at) % STDERR_KEPT] = bytes[at];
}

static ssize_t write_for_python(int file, const void* bytes, size_t size) {
    ssize_t written = write(file, bytes, size);
    if (file == STDERR_FILENO && written > 0) keep(bytes, written);
    return written;
}

static ssize_t write_for_driver(void* unused, const char* bytes, size_t size) {
    (void)unused;
    keep(bytes, size);
    return fwrite(bytes, 1, size, stderr);
}

// Starts keeping a copy. The driver prints an assert with many stdio calls, so it gets a `stderr`
// of its own that passes everything on.
void copy_stderr(void) {
    drivers_stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_for_driver});
    if (drivers_stderr && !setvbuf(drivers_stderr, NULL, _IONBF, 0))
        redirect_import(driver.cuCtxSetLimit, (Redirection){"stderr", &drivers_stderr});
    void* in_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (in_python) redirect_import(in_python, (Redirection){"write", write_for_python});
}
