/* An auditor of the dynamic loader (rtld-audit(7)) that answers each request for an MPI's library with Tern's, whatever
 * search path or full name the request has. It lives in a namespace of its own, where a second libc would cost every
 * process its time and memory, so it uses none. The build defines SONAMES, the libraries that Tern has. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <sys/syscall.h>

#define EXPORTED __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char sonames[][40] = {SONAMES};
/* Other libraries that hold a whole MPI. */
static const char strangers[][20] = {"libmpi_cray", "libmpi_gnu", "libmpi_ibm", "libmpi_intel", "libmpi_mt"};

static char **arguments, **variables;
/* Tern's folder, and after it the latest answer. */
static char answer[PATH_MAX + 512], *after_folder;
static int has_started, has_openmpi;

/* What follows `start` in `text`, or null. */
static const char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return 0;
    return text;
}

/* Copies up to either of two characters, and gives the new end. */
static char *append_until(char *end, const char *text, char stop, char other_stop) {
    for (; *text && *text != stop && *text != other_stop; text++) *end++ = *text;
    *end = 0;
    return end;
}

static char *append(char *end, const char *text) {
    return append_until(end, text, 0, 0);
}

static const char *find(const char *text, const char *word) {
    for (; *text; text++)
        if (after(text, word)) return text;
    return 0;
}

static unsigned long length(const char *text) {
    unsigned long count = 0;
    while (text[count]) count++;
    return count;
}

static const char *base_name(const char *path) {
    while (find(path, "/")) path = find(path, "/") + 1;
    return path;
}

/* Whether eight or more hexadecimal digits come first. */
static int is_hash(const char *text) {
    int digits = 0;
    while ((*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f')) text++, digits++;
    return digits >= 8;
}

static const char *variable(const char *assignment) {
    for (char **each = variables; each && *each; each++)
        if (after(*each, assignment)) return after(*each, assignment);
    return "";
}

__attribute__((constructor)) static void start(int count, char **argv, char **envp) {
    (void)count;
    arguments = argv, variables = envp;
    const char *list = variable("LD_AUDIT="), *own_name = find(list, "/libtern_redirect.so"), *folder = own_name;
    while (folder && folder > list && folder[-1] != ':') folder--;
    if (!folder || own_name - folder >= PATH_MAX) return;
    for (after_folder = answer; folder <= own_name;) *after_folder++ = *folder++;
}

EXPORTED unsigned la_version(unsigned newest) {
    return after_folder ? (newest < LAV_CURRENT ? newest : LAV_CURRENT) : 0;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    const char *file = base_name(name), *suffix = find(file, ".so");
    if (flag != LA_SER_ORIG || !after(file, "libmpi") || !suffix || length(file) > NAME_MAX) return (char *)name;

    /* The copies in wheels have a hash after a dash, and full names have more numbers than the soname. */
    if (find(file, "-") && !is_hash(find(file, "-") + 1)) return (char *)name;
    char stem[NAME_MAX + 1], wanted[NAME_MAX + 8];
    append_until(stem, file, '-', '.');
    char *end = append(append(wanted, stem), ".so.");
    int has_version = suffix[3] == '.', is_whole_mpi = 0;
    if (has_version) append_until(end, suffix + 4, '.', 0);
    else if (find(file, "-")) return (char *)name;
    else if (has_openmpi && after(file, "libmpi.so")) append(end, "40");

    for (unsigned i = 0; i < COUNT(sonames); i++) {
        const char *rest = after(sonames[i], wanted), *other = after(sonames[i], stem);
        if (rest && !(has_version && *rest)) {
            has_openmpi |= find(sonames[i], ".40") != 0;
            append(after_folder, sonames[i]);
            return answer;
        }
        is_whole_mpi |= other && *other == '.';
    }
    for (unsigned i = 0; i < COUNT(strangers); i++) is_whole_mpi |= after(stem, strangers[i]) != 0;
    if (!is_whole_mpi) return (char *)name;
    /* The loader's error quotes the name that it cannot open. */
    append(append(after_folder, file), " (Tern has no such ABI; TERN_REDIRECT=off allows the other MPI)");
    return answer;
}

static long system_call(long number, long a, long b, long c, long d) {
#if defined __x86_64__
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(fourth) : "rcx", "r11", "memory");
    return number;
#elif defined __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#endif
}

/* With an auditor, glibc sizes static thread-local storage before it has seen the program's libraries, and then fails
 * to load one that needs much of it, such as jemalloc. None of the program has run yet, so it is started again with
 * the room that it would have had without the auditor. */
#define ROOM "glibc.rtld.optional_static_tls="
static void require_room(unsigned long needed) {
    const char *tunables = variable("GLIBC_TUNABLES=");
    unsigned long room = 512, count = 0;
    for (const char *given = tunables; (given = find(given, ROOM));)
        for (room = 0, given += sizeof ROOM - 1; *given >= '0' && *given <= '9'; given++) room = 10 * room + *given - '0';
    /* Valgrind would not follow the restart. */
    if (needed <= room || find(variable("LD_PRELOAD="), "vgpreload")) return;

    char setting[length(tunables) + 96], digits[24] = {0}, *digit = digits + 23, program[PATH_MAX];
    for (needed += 512; needed; needed /= 10) *--digit = '0' + needed % 10;
    char *end = append(append(setting, "GLIBC_TUNABLES="), tunables);
    append(append(end, *tunables ? ":" ROOM : ROOM), digit);
    while (variables[count]) count++;
    char *changed[count + 2], **next = changed;
    for (char **each = variables; *each; each++)
        if (!after(*each, "GLIBC_TUNABLES=")) *next++ = *each;
    next[0] = setting, next[1] = 0;
    long size = system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program, sizeof program - 1);
    if (size <= 0) return;
    program[size] = 0;
    /* A loader that was run by name has dropped its own arguments. */
    if (!after(base_name(program), "ld-")) system_call(SYS_execve, (long)program, (long)arguments, (long)changed, 0);
}

static unsigned long thread_local_bytes(const char *library) {
    ElfW(Ehdr) header = {0};
    ElfW(Phdr) segments[32];
    long file = system_call(SYS_openat, AT_FDCWD, (long)library, O_RDONLY, 0), bytes = 0;
    system_call(SYS_pread64, file, (long)&header, sizeof header, 0);
    long size = system_call(SYS_pread64, file, (long)segments, sizeof segments, header.e_phoff);
    system_call(SYS_close, file, 0, 0, 0);
    for (long i = 0; i < header.e_phnum && i < size / (long)sizeof *segments; i++)
        if (segments[i].p_type == PT_TLS) bytes += segments[i].p_memsz + segments[i].p_align;
    return bytes;
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie) {
    (void)cookie;
    static unsigned long needed;
    /* Neither the program nor the kernel's own library has a path here. */
    if (!has_started && namespace == LM_ID_BASE && find(map->l_name, "/"))
        require_room(needed += thread_local_bytes(map->l_name));
    return 0;
}

EXPORTED void la_activity(uintptr_t *cookie, unsigned flag) {
    (void)cookie;
    has_started |= flag == LA_ACT_CONSISTENT;
}
