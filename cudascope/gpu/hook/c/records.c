// The files in which one process leaves what it saw. They outlive a crash, and stay bounded.
#include "hook.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MOST_LOG_BYTES = 16 << 20, MOST_FRAMES_BYTES = 64 << 20 };

Totals* totals;
bool is_forked_child;
static char stem[PATH_MAX];
static int log_file = -1, frames_file = -1, arguments_file = -1;
static atomic_size_t written;

// Creates one of this process's files. Returns its descriptor, or -1.
int create_record_file(const char* suffix, int number) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s.%d.%s", stem, number, suffix);
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
}

// The path that all of this process's files start with.
const char* record_stem(void) { return stem; }

static void note_fork(void) { is_forked_child = true; }

// Creates the log, and maps the totals, in the folder that cudascope named.
bool open_records(void) {
    pthread_atfork(NULL, NULL, note_fork);
    const char* folder = getenv("CUDASCOPE_RECORDS");
    if (!folder) return false;
    // Number the attempts, since a process id can be reused, and stays the same across exec.
    for (int attempt = 0; attempt < 100 && log_file < 0; ++attempt) {
        snprintf(stem, sizeof stem, "%s/%d-%d", folder, getpid(), attempt);
        log_file = create_record_file("log", 0);
    }
    int file = log_file < 0 ? -1 : create_record_file("totals", 0);
    if (file < 0) return false;
    frames_file = create_record_file("stacks", 0);
    arguments_file = create_record_file("arguments", 0);
    // Allocated now: a write to a sparse mapping on a full disk would kill the program.
    bool sized = posix_fallocate(file, 0, sizeof(Totals)) == 0;
    totals = sized ? mmap(NULL, sizeof(Totals), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : NULL;
    close(file);
    return totals && totals != MAP_FAILED;
}

// Creates the file that tells cudascope of a fault. All processes use one name, which is cheap to
// watch.
void announce_fault(void) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%.*s/fault", (int)(strrchr(stem, '/') - stem), stem);
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0) close(file);
}

uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

uint64_t launches_so_far(void) { return __atomic_load_n(&totals->launches, __ATOMIC_RELAXED); }

bool log_is_half_full(void) { return written > MOST_LOG_BYTES / 2; }

// Appends one line to the log. A line that there is no room for is only counted.
void record(const char* format, ...) {
    char* line;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    if (length < 0) return;
    for (char* at = line; (at = strchr(at, '\n'));) *at = ' ';
    line[length++] = '\n';
    bool room = atomic_fetch_add(&written, length) < MOST_LOG_BYTES;
    if (!room || write(log_file, line, length) != length)
        __atomic_add_fetch(&totals->unrecorded, 1, __ATOMIC_RELAXED);
    free(line);
}

bool open_text(Text* text) { return (text->file = open_memstream(&text->bytes, &text->size)); }

void print_hex(FILE* line, const unsigned char* bytes, size_t size) {
    for (size_t at = 0; at < 2 * size; ++at)
        fputc_unlocked("0123456789abcdef"[bytes[at / 2] >> (at % 2 ? 0 : 4) & 15], line);
}

// Appends a text to the file of stacks, if there is room, and frees it.
void record_frames(Text* text) {
    static atomic_size_t used;
    if (!fclose(text->file) && atomic_fetch_add(&used, text->size) < MOST_FRAMES_BYTES)
        (void)!write(frames_file, text->bytes, text->size);
    free(text->bytes);
}

// Replaces the contents of the arguments file with `text`, and frees `text`.
void replace_arguments(Text* text) {
    if (!fclose(text->file) && !ftruncate(arguments_file, 0))
        (void)!write(arguments_file, text->bytes, text->size);
    free(text->bytes);
}

// Gives each key a number from 1, and says whether it is new. Returns 0 once the numbers run out.
uint32_t number_for(Numbering* numbering, uint64_t key, bool* is_new) {
    pthread_mutex_lock(&numbering->lock);
    size_t at = key % NUMBERING_SLOTS;
    while (numbering->numbers[at] && numbering->keys[at] != key) at = (at + 1) % NUMBERING_SLOTS;
    if ((*is_new = !numbering->numbers[at] && numbering->count < MOST_NUMBERED)) {
        numbering->keys[at] = key;
        numbering->numbers[at] = ++numbering->count;
    }
    uint32_t number = numbering->numbers[at];
    pthread_mutex_unlock(&numbering->lock);
    return number;
}
