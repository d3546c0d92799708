// Preloaded into every process of a user's build. It does three things:
// - appends each file that the process looks at, reads or writes to $CUDASCOPE_TRACE;
// - in nvcc, or a compile cache that is about to run nvcc, executes the recorder instead;
// - in ptxas under the recorder, keeps a copy of the cubin, which nvcc will delete.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

// The kinds of event. UPDATES is an open for both reading and writing. Unlike READ, it doesn't make
// the file an input of a compile.
enum { LOOKED = 'L', READ = 'R', WROTE = 'W', TOUCHED = 'T', UPDATES = 'U', STARTED = 'S' };

static char trace_file[PATH_MAX];
// The project's folder, if it is inside a system folder whose files would otherwise not be traced.
static char project[PATH_MAX];

static int starts_with(const char* text, const char* start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static int is_named(const char* path, const char* name) {
    const char* slash = strrchr(path, '/');
    return strcmp(slash ? slash + 1 : path, name) == 0;
}

// The trace

static int is_system_file(const char* path) {
    static const char* const folders[] = {
        "/usr/include/",  "/usr/lib",        "/usr/share/", "/usr/bin/", "/usr/local/cuda",
        "/usr/local/lib", "/usr/local/bin/", "/lib/",       "/lib64/",   "/bin/",
        "/etc/",          "/proc/",          "/sys/",
    };
    if (*project && starts_with(path, project)) return 0;
    for (size_t i = 0; i < COUNT(folders); i++)
        if (starts_with(path, folders[i])) return 1;
    return strstr(path, "/lib/python3") != NULL;
}

// Appends one event to the trace, using raw system calls so that it doesn't trace itself. The trace
// is opened anew for each event, since a program may close or count its descriptors.
static void trace(char kind, int folder, const char* path, int descriptor) {
    if (!*trace_file || !path || is_system_file(path)) return;
    int saved_errno = errno;
    struct stat file;
    char base[PATH_MAX], stamp[96];
    long failed = descriptor >= 0 ? syscall(SYS_fstat, descriptor, &file)
                                  : syscall(SYS_newfstatat, folder, path, &file, 0);
    if (!failed && S_ISREG(file.st_mode)) {
        long length;
        if (folder == AT_FDCWD) {
            length = syscall(SYS_getcwd, base, sizeof base) - 1;
        } else {
            snprintf(stamp, sizeof stamp, "/proc/self/fd/%d", folder);
            length = syscall(SYS_readlinkat, AT_FDCWD, stamp, base, sizeof base - 1);
        }
        int out = syscall(SYS_openat, AT_FDCWD, trace_file, O_WRONLY | O_APPEND | O_CLOEXEC);
        if (out >= 0 && length > 0) {
            base[length] = 0;
            int size = snprintf(stamp, sizeof stamp, "%c%lld %lld %lld %llu", kind,
                                file.st_mtim.tv_sec * 1000000000LL + file.st_mtim.tv_nsec,
                                file.st_ctim.tv_sec * 1000000000LL + file.st_ctim.tv_nsec,
                                (long long)file.st_size, (unsigned long long)file.st_ino);
            struct iovec event[] = {
                {stamp, size + 1}, {base, length + 1}, {(void*)path, strlen(path) + 1}};
            syscall(SYS_writev, out, event, COUNT(event));
        }
        if (out >= 0) syscall(SYS_close, out);
    }
    errno = saved_errno;
}

// Traces an open(), and returns its descriptor. A write-only open without O_TRUNC, O_APPEND or
// O_EXCL counts as TOUCHED, since that is how `touch` opens a file.
static int opened(int descriptor, int folder, const char* path, int flags) {
    char kind = (flags & O_ACCMODE) == O_WRONLY ? TOUCHED : READ;
    if ((flags & O_ACCMODE) == O_RDWR) kind = UPDATES;
    if (flags & (O_TRUNC | O_APPEND | O_EXCL)) kind = WROTE;
    if (descriptor >= 0) trace(kind, folder, path, descriptor);
    return descriptor;
}

static FILE* streamed(FILE* stream, const char* path, const char* mode) {
    if (!stream) return NULL;
    char kind = *mode != 'r' ? WROTE : strchr(mode, '+') ? UPDATES : READ;
    trace(kind, AT_FDCWD, path, fileno(stream));
    return stream;
}

static int done(int result, char kind, int folder, const char* path) {
    if (result == 0) trace(kind, folder, path, -1);
    return result;
}

// Defines the C library's function `name`, with `next` as the real one. The assembler name avoids
// the headers' own declarations, which differ between releases of glibc.
#define REPLACE(type, name, parameters, ...)                                             \
    __attribute__((visibility("default"))) type traced_##name parameters __asm__(#name); \
    type traced_##name parameters {                                                      \
        static type(*next) parameters;                                                   \
        if (!next) next = (type(*) parameters)dlsym(RTLD_NEXT, #name);                   \
        __VA_ARGS__;                                                                     \
    }

#define READ_MODE                 \
    va_list rest;                 \
    va_start(rest, flags);        \
    int mode = va_arg(rest, int); \
    va_end(rest)

// Each of these has a twin whose name ends in 64.
#define REPLACE_FAMILY(bits)                                                                       \
    REPLACE(int, open##bits, (const char* path, int flags, ...), READ_MODE;                        \
            return opened(next(path, flags, mode), AT_FDCWD, path, flags))                         \
    REPLACE(int, openat##bits, (int at, const char* path, int flags, ...), READ_MODE;              \
            return opened(next(at, path, flags, mode), at, path, flags))                           \
    REPLACE(int, __open##bits##_2, (const char* path, int flags),                                  \
            return opened(next(path, flags), AT_FDCWD, path, flags))                               \
    REPLACE(int, __openat##bits##_2, (int at, const char* path, int flags),                        \
            return opened(next(at, path, flags), at, path, flags))                                 \
    REPLACE(int, creat##bits, (const char* path, mode_t mode),                                     \
            return opened(next(path, mode), AT_FDCWD, path, O_TRUNC))                              \
    REPLACE(FILE*, fopen##bits, (const char* path, const char* mode),                              \
            return streamed(next(path, mode), path, mode))                                         \
    REPLACE(FILE*, freopen##bits, (const char* path, const char* mode, FILE* stream),              \
            return streamed(next(path, mode, stream), path, mode))                                 \
    REPLACE(int, stat##bits, (const char* path, void* file),                                       \
            return done(next ? next(path, file) : plain_stat(path, file), LOOKED, AT_FDCWD, path)) \
    REPLACE(int, __xstat##bits, (int version, const char* path, void* file),                       \
            int result = next ? next(version, path, file) : plain_stat(path, file);                \
            return done(result, LOOKED, AT_FDCWD, path))

// The fallback for when dlsym can't find the real function. It finds `stat` only from glibc 2.33
// on, and `__xstat` only before that.
static int plain_stat(const char* path, void* file) {
    return syscall(SYS_newfstatat, AT_FDCWD, path, file, 0);
}

REPLACE_FAMILY()
REPLACE_FAMILY(64)
REPLACE(int, rename, (const char* from, const char* to),
        return done(next(from, to), WROTE, AT_FDCWD, to))
REPLACE(int, renameat, (int from_at, const char* from, int at, const char* to),
        return done(next(from_at, from, at, to), WROTE, at, to))
REPLACE(int, renameat2, (int from_at, const char* from, int at, const char* to, unsigned flags),
        return done(next(from_at, from, at, to, flags), WROTE, at, to))
REPLACE(int, utimensat, (int at, const char* path, const void* times, int flags),
        return done(next(at, path, times, flags), TOUCHED, at, path))

// AddressSanitizer

// AddressSanitizer refuses to start unless it is the first library that dl_iterate_phdr lists. So
// dl_iterate_phdr is replaced with a version that lists the tracer last.

typedef int (*Visit)(struct dl_phdr_info*, size_t, void*);
struct pass {
    Visit visit;
    void* data;
    int is_for_us;
};

extern const char __ehdr_start[] __attribute__((visibility("hidden")));  // where we are loaded

static int visit_in_pass(struct dl_phdr_info* library, size_t size, void* data) {
    struct pass* pass = data;
    int is_us = library->dlpi_addr == (ElfW(Addr))__ehdr_start;
    return is_us == pass->is_for_us ? pass->visit(library, size, pass->data) : 0;
}

REPLACE(int, dl_iterate_phdr, (Visit visit, void* data),
        int result = next(visit_in_pass, &(struct pass){visit, data, 0});
        return result ? result : next(visit_in_pass, &(struct pass){visit, data, 1}))

// The cubins

static const char *cubin, *cubin_folder;  // set only in ptxas under the recorder

static void note_cubin(const char* folder, int count, char** words) {
    cubin_folder = folder;
    for (int i = 1; i + 1 < count; i++)
        if (!strcmp(words[i], "-o")) cubin = words[i + 1];
}

// Copies the cubin as ptxas exits. The copy's name ends in the cubin's name, which identifies the
// source file.
__attribute__((destructor)) static void keep_cubin(void) {
    struct stat file;
    if (!cubin || plain_stat(cubin, &file) || !S_ISREG(file.st_mode)) return;
    char copy[PATH_MAX];
    const char* slash = strrchr(cubin, '/');
    snprintf(copy, sizeof copy, "%s/%d-%s", cubin_folder, getpid(), slash ? slash + 1 : cubin);
    int in = syscall(SYS_openat, AT_FDCWD, cubin, O_RDONLY);
    int out = syscall(SYS_openat, AT_FDCWD, copy, O_WRONLY | O_CREAT, 0600);
    while (syscall(SYS_sendfile, out, in, NULL, (size_t)1 << 30) > 0) {
    }
}

// The recorder

// Replaces this process with the recorder. It returns only if the recorder can't run, as in a
// daemon that has outlived cudascope.
static void run_recorder(char* program, int count, char** words) {
    char *python = getenv("CUDASCOPE_PYTHON"), *script = getenv("CUDASCOPE_RECORDER");
    if (!python || !script || access(script, R_OK) || access(trace_file, W_OK)) return;
    char* front[] = {python, "-I", "-S", script, program};
    char* command[COUNT(front) + count + 1];
    memcpy(command, front, sizeof front);
    memcpy(command + COUNT(front), words, (count + 1) * sizeof *words);
    execv(python, command);
}

// glibc passes main's arguments to a constructor.
__attribute__((constructor)) static void start(int count, char** words) {
    int saved_errno = errno;
    char program[PATH_MAX] = "";
    const char *trace_name = getenv("CUDASCOPE_TRACE"), *cubins = getenv("CUDASCOPE_CUBINS");
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
    if (trace_name && strlen(trace_name) < sizeof trace_file) strcpy(trace_file, trace_name);
    const char* folder = getenv("CUDASCOPE_PROJECT");
    if (folder && strlen(folder) < sizeof project && is_system_file(folder))
        strcpy(project, folder);

    int is_server = is_named(program, "sccache"), runs_nvcc = is_named(program, "nvcc");
    if (is_server || is_named(program, "ccache"))
        for (int i = 0; i < count; i++) runs_nvcc |= is_named(words[i], "nvcc");
    // CUDASCOPE_CUBINS is set only under the recorder, which must not be started a second time.
    if (runs_nvcc && !cubins) run_recorder(program, count, words);
    if (cubins) trace(STARTED, AT_FDCWD, program, -1);
    if (cubins && is_named(program, "ptxas")) note_cubin(cubins, count, words);
    if (is_server) *trace_file = 0;  // don't trace sccache, which reads other compiles' files too
    errno = saved_errno;
}
