/* The library is a guest in the process, which has its own allocator, signal handlers, children and rules. */
#include "faults.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

/* Like jemalloc, this allocator gives pages back from inside `free`, and must not be entered meanwhile. */
void *__libc_malloc(size_t), __libc_free(void *);
static __thread volatile int is_purging;
static volatile int purges;

void *malloc(size_t bytes) {
    if (is_purging) abort();
    return __libc_malloc(bytes);
}

void free(void *block) {
    long bytes = malloc_usable_size(block), page = getpagesize();
    if (is_purging) abort();
    if (bytes >= MIB) {
        is_purging = 1, purges++;
        madvise((void *)(((long)block + page) & -page), (bytes - 2 * page) & -page, MADV_DONTNEED);
        munmap(mmap(NULL, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), page);
        is_purging = 0;
    }
    __libc_free(block);
}

static struct sigaction dispositions[NSIG];

static void record_dispositions(void) {
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &dispositions[number]);
}

__attribute__((section(".preinit_array"), used)) static void (*before_any_library)(void) = record_dispositions;

static void compare_dispositions(void) {
    struct sigaction now;
    for (int number = 1; number < NSIG; number++)
        if (!sigaction(number, NULL, &now)) CHECK(now.sa_handler == dispositions[number].sa_handler);
}

static void forbid_copies_between_processes(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &(struct sock_fprog){5, rules}));
}

static void have_children(void) {
    char word[8];
    int status, child = fork();
    if (child == 0) exit(5);
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 5);
    EQUAL(WEXITSTATUS(system("ls -l /proc/$$/fd | grep -q 'memfd\\|anon_inode'")), 1);
    FILE *pipe = popen("echo word", "r");
    CHECK(fgets(word, sizeof word, pipe) && !strcmp(word, "word\n") && !pclose(pipe));
}

int main(int argc, char **argv) {
    WAY("denied") forbid_copies_between_processes();
    compare_dispositions();
    start();
    pass_around(4 * MIB, 0);
    compare_dispositions();
    WAY("denied-late") forbid_copies_between_processes();
    WAY("children") have_children();
    for (int round = 1; round < 8; round++) pass_around(4 * MIB, round);
    CHECK(purges >= 8);
    WAY("idle") {
        clock_t before = clock();
        if (rank == 0) sleep(2);
        MPI_Barrier(WORLD);
        CHECK(clock() - before < 2 * CLOCKS_PER_SEC / 20);
    }
    MPI_Finalize();
    compare_dispositions();
}
