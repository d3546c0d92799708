// Reads a thread's Python frames, without the GIL and without calling into the interpreter.
//
// It writes each code object's bytes once, and ../stacks.py works out the files and lines.
#include "hook.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

enum { MOST_FRAMES = 256, FRAME_BYTES = 104, CODE_BYTES = 144, MOST_TEXT_BYTES = 1 << 20 };
enum { TYPE_AT = 8, LENGTH_AT = 16, STATE_AT = 32, BYTES_AT = 32 };  // in any version
enum { FIRST_OWNER_WITHOUT_CODE = 3 };
static const uint64_t LONGEST_BACKWARD_LOOK_NS = 20000000;

// Where one release of CPython keeps things, in bytes. -1 means that it has no such field.
typedef struct {
    int minor;
    int cframe, top_frame;                          // in a thread state, then in its cframe
    int previous, code, instruction, owner;         // in a frame
    int first_line, file, name, lines, code_bytes;  // in a code object
    int ascii_text, other_text;                     // in a string
} Layout;
// clang-format off
static const Layout LAYOUTS[] = {
    {10, -1, 24,   24, 32, 96, -1,   40, 104, 112, 120,  -1,   48, 72},
    {11, 56,  8,   48, 32, 56, 69,   72, 112, 120, 136, 184,   48, 72},
    {12, 56,  0,    8,  0, 56, 70,   68, 112, 120, 136, 192,   40, 56},
    {13, -1, 72,    8,  0, 56, 70,   68, 112, 120, 136, 200,   40, 56},
    {14, -1, 72,    8,  0, 56, 74,   68, 112, 120, 136, 208,   40, 56},
};
// clang-format on

typedef struct {
    const char* code;
    uint64_t key;  // tells this code object from a later one at the same address
    long offset;   // of the current instruction, in bytes
} Frame;

static const Layout* layout;  // NULL where there is no interpreter, or an unknown one
static const void* code_type;
static void* (*own_thread)(void);
static int (*is_initialized)(void);
static _Atomic bool is_layout_proved;
static const char* _Atomic last_caller;   // the thread state of the last Python thread to use CUDA
static const char* _Atomic other_caller;  // and of the one before that
static _Atomic uint64_t calls_from_python;
static Numbering stacks, codes;

// Looks for the process's interpreter. A free-threaded or reference-tracing build is laid out
// otherwise, and counts as unknown.
void find_python(void) {
    const char* (*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    own_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    if (!get_version || !own_thread || !is_initialized || !code_type) return;
    if (dlsym(RTLD_DEFAULT, "PyModule_Create2TraceRefs")) return;
    const char* version = get_version();
    if (strncmp(version, "3.", 2) || strstr(version, "free-threading")) return;
    for (size_t at = 0; at < LENGTH(LAYOUTS); ++at)
        if (LAYOUTS[at].minor == atoi(version + 2)) layout = &LAYOUTS[at];
}

#define FIELD(type, bytes, offset) (*(type*)((bytes) + (offset)))

// What a string's state bits say. Only a compact string has its text right after its head.
static unsigned character_width(unsigned state) { return state >> 2 & 7; }
static bool is_compact(unsigned state) { return state >> 5 & 1; }
static int text_offset(unsigned state) {
    return state >> 6 & 1 ? layout->ascii_text : layout->other_text;
}

// Makes a key from a file name's length and last 16 bytes. Python's own hash of the string can't be
// used, since it often hasn't been computed.
static inline bool read_file_key(const char* string, uint64_t* key, bool careful) {
    uint64_t length, end[2] = {0};
    unsigned state;
    if (!read_bytes(&length, string + LENGTH_AT, sizeof length, careful) ||
        !read_bytes(&state, string + STATE_AT, sizeof state, careful))
        return false;
    const char* after = string + text_offset(state) + length * character_width(state);
    if (is_compact(state) && !read_bytes(end, after - sizeof end, sizeof end, careful))
        return false;
    *key = mixed(mixed(length, end[0]), end[1]);
    return true;
}

// Computes the key of the code object at `address`. Returns false if no code object is there.
static inline bool read_key(const char* address, uint64_t* key, bool careful) {
    _Alignas(8) char code[CODE_BYTES];
    uint64_t lines_length;
    if (careful && !read_safely(code, address, sizeof code)) return false;
    const char* fields = careful ? code : address;
    if (FIELD(void*, fields, TYPE_AT) != code_type) return false;
    if (!read_file_key(FIELD(char*, fields, layout->file), key, careful) ||
        !read_bytes(&lines_length, FIELD(char*, fields, layout->lines) + LENGTH_AT, 8, careful))
        return false;
    // A notebook compiles each statement by itself, and only their line tables tell them apart.
    uint64_t first_lines[2] = {0};
    size_t size = lines_length < sizeof first_lines ? lines_length : sizeof first_lines;
    if (size &&
        !read_bytes(first_lines, FIELD(char*, fields, layout->lines) + BYTES_AT, size, careful))
        return false;
    *key = mixed(mixed(*key, first_lines[0]), first_lines[1]);
    *key = mixed(mixed((uintptr_t)address, *key), FIELD(uintptr_t, fields, layout->name));
    *key = mixed(*key, lines_length << 32 | FIELD(uint32_t, fields, layout->first_line));
    return true;
}

// Lists a thread's frames, the innermost first. Returns how many, or -1 if it can't read them.
static int walk(const char* thread, Frame frames[MOST_FRAMES], bool careful) {
    const char* at = thread;
    if (layout->cframe >= 0 && !read_bytes(&at, at + layout->cframe, 8, careful)) return -1;
    if (!at || !read_bytes(&at, at + layout->top_frame, 8, careful)) return -1;
    int count = 0;
    for (int steps = 0; at && count < MOST_FRAMES && steps < 4 * MOST_FRAMES; ++steps) {
        _Alignas(8) char copy[FRAME_BYTES];
        size_t size = layout->owner < 0 ? FRAME_BYTES : layout->owner + 1;
        if (careful && !read_safely(copy, at, size)) return -1;
        const char* frame = careful ? copy : at;
        at = FIELD(char*, frame, layout->previous);
        if (layout->owner >= 0 && frame[layout->owner] >= FIRST_OWNER_WITHOUT_CODE) continue;
        // From 3.14 on, the low bits of a reference are flags.
        const char* code = (char*)(FIELD(uintptr_t, frame, layout->code) & ~(uintptr_t)3);
        Frame* made = &frames[count++];
        if (!read_key(made->code = code, &made->key, careful)) return -1;
        made->offset = layout->code_bytes < 0
                           ? 2 * FIELD(int, frame, layout->instruction)
                           : FIELD(char*, frame, layout->instruction) - (code + layout->code_bytes);
    }
    return count;
}

static void print_hex_of(FILE* line, const char* address, size_t size) {
    unsigned char* bytes = size <= MOST_TEXT_BYTES ? malloc(size + 1) : NULL;
    if (bytes && read_safely(bytes, address, size)) print_hex(line, bytes, size);
    free(bytes);
}

// Prints a string as its bytes per character, a colon, and those bytes.
static void print_string(FILE* line, const char* string) {
    _Alignas(8) char head[STATE_AT + 4] = {0};
    read_safely(head, string, sizeof head);
    unsigned state = FIELD(unsigned, head, STATE_AT), width = character_width(state);
    fprintf(line, "\t%u:", width);
    if (is_compact(state))
        print_hex_of(line, string + text_offset(state), FIELD(size_t, head, LENGTH_AT) * width);
}

static void print_code(FILE* line, const Frame* frame) {
    _Alignas(8) char code[CODE_BYTES];
    size_t length;
    if (!read_safely(code, frame->code, sizeof code)) return;
    const char* lines = FIELD(char*, code, layout->lines);
    if (!read_safely(&length, lines + LENGTH_AT, sizeof length)) return;
    fprintf(line, "code\t%lx\t%d\t%d", frame->key, layout->minor,
            FIELD(int, code, layout->first_line));
    print_string(line, FIELD(char*, code, layout->file));
    print_string(line, FIELD(char*, code, layout->name));
    fputc('\t', line);
    print_hex_of(line, lines + BYTES_AT, length);
    fputc('\n', line);
}

static uint64_t key_of_stack(const Frame* frames, int count, uint32_t caller) {
    uint64_t key = caller;
    for (int at = 0; at < count; ++at) key = mixed(key, frames[at].key + frames[at].offset);
    return key;
}

// Numbers a stack, and writes it if it is new. `caller` is another thread's stack, or 0.
static uint32_t numbered(const Frame* frames, int count, uint32_t caller) {
    if (count <= 0 && !caller) return 0;
    bool is_new;
    uint32_t number = number_for(&stacks, key_of_stack(frames, count, caller), &is_new);
    Text text;
    if (!is_new || !open_text(&text)) return number;
    for (int at = 0; at < count; ++at)
        if (number_for(&codes, frames[at].key, &is_new) && is_new)
            print_code(text.file, &frames[at]);
    fprintf(text.file, "python\t%u\t%u", number, caller);
    for (int at = 0; at < count; ++at)
        fprintf(text.file, "\t%lx:%ld", frames[at].key, frames[at].offset);
    fputc('\n', text.file);
    record_frames(&text);
    return number;
}

static bool is_autograds_thread(void) {
    static __thread enum { UNKNOWN, YES, NO } answer;
    char name[16] = "";
    if (!answer) answer = !prctl(PR_GET_NAME, name) && !strncmp(name, "pt_autograd", 11) ? YES : NO;
    return answer == YES;
}

// Numbers the stack of the thread that is waiting in backward(). That stack can't change during the
// call, so the result is cached. It is read again if Python has used CUDA since, and also after 20
// ms, since another backward() may have started with no CUDA call in between.
static uint32_t stack_of_backward(void) {
    static __thread uint64_t calls_then, read_at;
    static __thread uint32_t number;
    uint64_t calls = calls_from_python, now = nanoseconds();
    if (calls == calls_then && now - read_at < LONGEST_BACKWARD_LOOK_NS) return number;
    Frame frames[MOST_FRAMES];
    calls_then = calls, read_at = now;
    // Record the previous Python thread's stack too, since either thread may be in backward().
    uint32_t other = other_caller ? numbered(frames, walk(other_caller, frames, true), 0) : 0;
    return number = last_caller ? numbered(frames, walk(last_caller, frames, true), other) : 0;
}

// Numbers the calling thread's Python stack. Returns 0 if it has none.
uint32_t python_stack(void) {
    if (!layout || !is_initialized()) return 0;
    const char* thread = own_thread();
    Frame frames[MOST_FRAMES];
    // Read carefully until one walk has succeeded, since `layout` may be wrong for this build.
    int count = thread ? walk(thread, frames, !is_layout_proved) : 0;
    if (count > 0 && !is_layout_proved) is_layout_proved = true;
    if (is_autograds_thread()) return numbered(frames, count, stack_of_backward());
    if (count > 0) {
        if (last_caller != thread) other_caller = atomic_exchange(&last_caller, thread);
        atomic_fetch_add_explicit(&calls_from_python, 1, memory_order_relaxed);
    }
    return numbered(frames, count, 0);
}

// Numbers the stack of the last Python thread that used CUDA. Returns 0 if that stack has changed
// since this function's previous call. Only one thread at a time may call it.
uint32_t resting_python_stack(void) {
    static uint64_t before;
    Frame frames[MOST_FRAMES];
    int count = last_caller ? walk(last_caller, frames, true) : 0;
    uint64_t key = key_of_stack(frames, count, 0), last = before;
    before = key;
    return key == last ? numbered(frames, count, 0) : 0;
}
