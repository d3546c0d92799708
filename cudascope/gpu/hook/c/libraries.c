// Looks into the libraries that the process has loaded, and redirects calls between them.
#include "hook.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

typedef struct dl_phdr_info Library;

enum { LARGEST_SEGMENT_READ = 128 << 20 };

typedef struct {
    const char *part_of_name, *text;  // an empty name means the program itself
    __typeof__(memmem)* search;
    const char* path;
    bool holds_text;
} Query;

// A dl_iterate_phdr callback. If this is the library that the Query names, it fills in the Query
// and returns 1, which stops the iteration.
static int answer(Library* library, size_t size, void* given) {
    (void)size;
    Query* query = given;
    const char* name = strrchr(library->dlpi_name, '/') ?: library->dlpi_name;
    if (*query->part_of_name ? !strstr(name, query->part_of_name) : *name) return 0;
    query->path = library->dlpi_name;
    for (int at = 0; query->text && !query->holds_text && at < library->dlpi_phnum; ++at) {
        const ElfW(Phdr)* segment = &library->dlpi_phdr[at];
        bool constant = segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;
        const void* start = (const void*)(library->dlpi_addr + segment->p_vaddr);
        query->holds_text =
            constant && segment->p_filesz < LARGEST_SEGMENT_READ &&
            query->search(start, segment->p_filesz, query->text, strlen(query->text) + 1);
    }
    return 1;
}

// The path of the first library with this in its file name, or NULL.
const char* loaded_library(const char* part_of_name) {
    Query query = {.part_of_name = part_of_name};
    dl_iterate_phdr(answer, &query);
    return query.path;
}

// Whether a library has this string among its constants. An empty name means the program.
bool library_holds(const char* part_of_name, const char* text) {
    // In a program built with AddressSanitizer, the usual memmem aborts at the gaps between
    // constants. The C library's own does not.
    void* libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    Query query = {part_of_name, text, .search = libc ? dlsym(libc, "memmem") : memmem};
    dl_iterate_phdr(answer, &query);
    return query.holds_text;
}

enum { NEW_RUNTIME = 1, OLD_RUNTIME = 2 };

static int note_runtime(Library* library, size_t size, void* found) {
    (void)size;
    const char* name = strstr(library->dlpi_name, "libcudart");
    const char* version = name ? strstr(name, ".so.") : NULL;
    if (name) *(int*)found |= version && atoi(version + 4) >= 13 ? NEW_RUNTIME : OLD_RUNTIME;
    return 0;
}

// Whether the process's CUDA runtime is known to be 13 or later. A static runtime exports nothing,
// so it is recognised by a string: the name of a driver function that is new in CUDA 13.
bool has_only_a_new_runtime(void) {
    int found = 0;
    dl_iterate_phdr(note_runtime, &found);
    if (!found) return library_holds("", "cuMemGetDefaultMemPool");
    return found == NEW_RUNTIME;
}

// Redirecting calls, by patching the loaded libraries. LD_PRELOAD would affect every process of a
// job, and would miss a profiler that uses dlsym.

typedef struct {
    const Redirection* redirections;
    ElfW(Sym) * *exports;  // each function's entry in its own library's symbol table, or NULL
    size_t count;
    const void* only_in;  // an address in the one library to change, or NULL for all
} Redirecting;

// The protection of the page at an address, or 0 if the library does not hold it.
static int protection_at(const Library* library, uintptr_t address) {
    uintptr_t page_size = sysconf(_SC_PAGESIZE);
    int protection = 0;
    for (int at = 0; at < library->dlpi_phnum; ++at) {
        const ElfW(Phdr)* segment = &library->dlpi_phdr[at];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (address < start || address >= end) continue;
        if (segment->p_type == PT_GNU_RELRO && address < (end & -page_size)) return PROT_READ;
        if (segment->p_type != PT_LOAD) continue;
        protection = PROT_READ;
        if (segment->p_flags & PF_W) protection |= PROT_WRITE;
        if (segment->p_flags & PF_X) protection |= PROT_EXEC;
    }
    return protection;
}

// Writes one word of a library's memory, even on a read-only page.
static void overwrite(const Library* library, void* place, uintptr_t value) {
    uintptr_t page_size = sysconf(_SC_PAGESIZE);
    void* page = (void*)((uintptr_t)place & -page_size);
    int protection = protection_at(library, (uintptr_t)place);
    if (!protection || mprotect(page, page_size, protection | PROT_WRITE)) return;
    *(uintptr_t*)place = value;
    mprotect(page, page_size, protection);
}

// The value of one entry in a library's dynamic section, or 0.
static uintptr_t dynamic_value(const Library* library, ElfW(Sxword) tag) {
    for (int at = 0; at < library->dlpi_phnum; ++at) {
        if (library->dlpi_phdr[at].p_type != PT_DYNAMIC) continue;
        const ElfW(Dyn)* entry = (const void*)(library->dlpi_addr + library->dlpi_phdr[at].p_vaddr);
        for (; entry->d_tag != DT_NULL; ++entry)
            if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

// The address of a table that the dynamic section names. The loader makes these addresses absolute,
// unless the section is read-only.
static void* dynamic_table(const Library* library, ElfW(Sxword) tag) {
    uintptr_t address = dynamic_value(library, tag);
    return (void*)(address && address < library->dlpi_addr ? address + library->dlpi_addr
                                                           : address);
}

static void* replacement_for(const Redirecting* request, const char* name) {
    for (size_t at = 0; at < request->count; ++at)
        if (!strcmp(name, request->redirections[at].name))
            return request->redirections[at].replacement;
    return NULL;
}

// Redirects the calls that a library has linked already, in one of its relocation tables.
static void redirect_imports(const Library* library, const Redirecting* request, int table,
                             int size) {
    const ElfW(Sym)* symbols = dynamic_table(library, DT_SYMTAB);
    const char* names = dynamic_table(library, DT_STRTAB);
    const ElfW(Rela)* relocations = dynamic_table(library, table);
    size_t count = relocations ? dynamic_value(library, size) / sizeof *relocations : 0;
    for (size_t at = 0; at < count; ++at) {
        const ElfW(Sym)* symbol = &symbols[ELF64_R_SYM(relocations[at].r_info)];
        bool is_imported = symbol != symbols && symbol->st_shndx == SHN_UNDEF;
        void* replacement = is_imported ? replacement_for(request, names + symbol->st_name) : NULL;
        void* slot = (void*)(library->dlpi_addr + relocations[at].r_offset);
        if (replacement) overwrite(library, slot, (uintptr_t)replacement);
    }
}

static int redirect_in(Library* library, size_t size, void* given) {
    (void)size;
    const Redirecting* request = given;
    if (request->only_in && !protection_at(library, (uintptr_t)request->only_in)) return 0;
    redirect_imports(library, request, DT_JMPREL, DT_PLTRELSZ);
    redirect_imports(library, request, DT_RELA, DT_RELASZ);
    // Changing the exported address covers dlsym, and the libraries that are loaded later.
    for (size_t at = 0; at < request->count; ++at) {
        uintptr_t offset = (uintptr_t)request->redirections[at].replacement - library->dlpi_addr;
        if (request->exports[at]) overwrite(library, &request->exports[at]->st_value, offset);
    }
    return 0;
}

// Sends every call of these functions of `library`, a handle from dlopen, to their replacements.
void redirect(void* library, const Redirection* redirections, size_t count) {
    ElfW(Sym) * exports[count];
    for (size_t at = 0; at < count; ++at) {
        Dl_info place;
        void* original = dlsym(library, redirections[at].name);
        if (!original || !dladdr1(original, &place, (void**)&exports[at], RTLD_DL_SYMENT))
            exports[at] = NULL;
    }
    dl_iterate_phdr(redirect_in, &(Redirecting){redirections, exports, count});
}

// Replaces one imported function or variable, in the library that holds the address `in_library`.
void redirect_import(const void* in_library, Redirection redirection) {
    dl_iterate_phdr(redirect_in, &(Redirecting){&redirection, &(ElfW(Sym)*){NULL}, 1, in_library});
}

// Copies the process's own memory. Returns false, where memcpy would crash, if it is not readable.
bool read_safely(void* to, const void* from, size_t size) {
    struct iovec local = {to, size}, remote = {(void*)from, size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}
