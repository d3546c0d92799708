// Keeps the cubins that the program loads, so that its kernels can be read afterwards.
#include "hook.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// A framework loads hundreds of MiB of cubins. So by default, only those up to SMALL_MODULE are
// written as they load, up to SMALL_BYTES in all. The others are written if a fault needs them.
enum {
    SMALL_MODULE = 4 << 20,
    SMALL_BYTES = 32 << 20,
    ALL_BYTES = 1 << 30,
    MODULES = 4096,
    ENDS = 1024
};

// The cubins that have not been written. `ends` are copies of their first and last bytes.
static struct {
    const char* cubin;
    size_t size;
    uint32_t id;
    int number;
    char ends[2][ENDS];
}* unwritten;
static int unwritten_count, module_count;
static size_t written;
static bool wanted[MOST_KERNELS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool names(const char* cubin, size_t size, const char* symbol, size_t length) {
    return memmem(cubin, size, symbol, length) != NULL;
}

// Finds a cubin's table of symbol names, which is much faster to search than the whole cubin.
// Returns the whole cubin if the table can't be found.
static struct iovec symbol_names(const char* cubin, size_t size) {
    const Elf64_Ehdr* header = (const void*)cubin;
    bool readable = size >= sizeof *header && !memcmp(cubin, ELFMAG, SELFMAG) &&
                    header->e_shoff < size &&
                    header->e_shnum * sizeof(Elf64_Shdr) <= size - header->e_shoff;
    for (unsigned at = 0; readable && at < header->e_shnum; ++at) {
        const Elf64_Shdr* sections = (const void*)(cubin + header->e_shoff);
        if (sections[at].sh_type != SHT_SYMTAB || sections[at].sh_link >= header->e_shnum) continue;
        const Elf64_Shdr* table = &sections[sections[at].sh_link];
        if (table->sh_offset < size && table->sh_size <= size - table->sh_offset)
            return (struct iovec){(void*)(cubin + table->sh_offset), table->sh_size};
    }
    return (struct iovec){(void*)cubin, size};
}

static void write_cubin(const char* cubin, size_t size, int number) {
    int file = (written += size) <= ALL_BYTES ? create_record_file("cubin", number) : -1;
    if (file < 0) return;
    if (write(file, cubin, size) == (ssize_t)size) record("module\t%d", number);
    else (void)!ftruncate(file, 0);
    close(file);
}

// Logs whether a cubin has probes, or makes calls that need them. Then writes the cubin to a file,
// or remembers its address so that it can be written later.
void module_loaded(const CUpti_ModuleResourceData* module) {
    static int seen;
    const char* cubin = module->pCubin;
    size_t size = module->cubinSize;
    struct iovec symbols = symbol_names(cubin, size);
#define NAMES(text) names(symbols.iov_base, symbols.iov_len, text, sizeof text - 1)
    bool probed = NAMES(COUNTERS_SYMBOL);
    int calls = probed ? 0 : (NAMES_A_LAUNCH) | (NAMES_A_MALLOC) << 1 | NAMES("\0vprintf\0") << 2;
    if (probed) record("probes");
    pthread_mutex_lock(&lock);
    if (calls & ~seen) {
        record("calls\t%s\t%s\t%s", calls & 1 ? "launch" : "", calls & 2 ? "malloc" : "",
               calls & 4 ? "printf" : "");
    }
    seen |= calls;
    int number = ++module_count;
    if (lists_kernels || is_capturing || (size <= SMALL_MODULE && written + size <= SMALL_BYTES)) {
        write_cubin(cubin, size, number);
    } else if (size >= ENDS && unwritten_count < MODULES &&
               (unwritten || (unwritten = calloc(MODULES, sizeof *unwritten)))) {
        __typeof__(unwritten) kept = &unwritten[unwritten_count++];
        *kept = (__typeof__(*kept)){cubin, size, module->moduleId, number};
        memcpy(kept->ends[0], cubin, ENDS);
        memcpy(kept->ends[1], cubin + size - ENDS, ENDS);
    }
    pthread_mutex_unlock(&lock);
}

void module_unloading(const CUpti_ModuleResourceData* module) {
    pthread_mutex_lock(&lock);
    for (int at = 0; at < unwritten_count; ++at)
        if (unwritten[at].id == module->moduleId) unwritten[at--] = unwritten[--unwritten_count];
    pthread_mutex_unlock(&lock);
}

// Asks `keep_wanted_modules` for the cubin that holds this kernel.
void want_module_with(uint32_t kernel) { wanted[kernel] = true; }

static bool has_a_wanted_kernel(const char* cubin, size_t size) {
    for (uint32_t kernel = 1; kernel < MOST_KERNELS; ++kernel) {
        const char* symbol = wanted[kernel] ? kernel_symbol(kernel) : "";
        if (*symbol && names(cubin, size, symbol, strlen(symbol) + 1)) return true;
    }
    return false;
}

// Writes the cubins that hold a wanted kernel. The driver may have freed or reused a cubin's
// memory. So each is copied with `read_safely`, and written only if its first and last bytes are
// unchanged.
void keep_wanted_modules(void) {
    pthread_mutex_lock(&lock);
    for (int at = 0; at < unwritten_count; ++at) {
        size_t size = unwritten[at].size;
        char* copy = malloc(size);
        if (copy && read_safely(copy, unwritten[at].cubin, size) &&
            !memcmp(copy, unwritten[at].ends[0], ENDS) &&
            !memcmp(copy + size - ENDS, unwritten[at].ends[1], ENDS) &&
            has_a_wanted_kernel(copy, size)) {
            write_cubin(copy, size, unwritten[at].number);
            unwritten[at--] = unwritten[--unwritten_count];
        }
        free(copy);
    }
    pthread_mutex_unlock(&lock);
}
