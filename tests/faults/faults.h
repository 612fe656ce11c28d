/* What the programs of `cargo xtask faults` share. The first argument chooses a program's way. */
#define _GNU_SOURCE
#include "check.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define WAY(name) if (!strcmp(argv[1], name))

enum { MIB = 1 << 20 };

static inline void start_at(int level) {
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
}

/* Safe in a signal handler. */
static inline void await_file(const char *name) {
    while (access(name, F_OK)) usleep(10000);
}

/* The file appears whole. */
static inline void publish(const char *name, const char *text) {
    FILE *file = fopen("unfinished", "w");
    fputs(text, file);
    fclose(file);
    rename("unfinished", name);
}

static inline void fetch(const char *name, char *text, int room) {
    await_file(name);
    FILE *file = fopen(name, "r");
    CHECK(fgets(text, room, file));
    fclose(file);
}

/* A number from /proc/self/status. */
static inline long status_of(const char *field) {
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) value = atol(line + strlen(field) + 1);
    fclose(status);
    return value;
}

static inline void fill(unsigned *words, long bytes, unsigned key) {
    for (long at = 0; at < bytes / 4; at++) words[at] = key * 7919 + at;
}

static inline void verify(const unsigned *words, long bytes, unsigned key) {
    for (long at = 0; at < bytes / 4; at++) EQUAL(words[at], (unsigned)(key * 7919 + at));
}

/* Sends the second half of a fresh block to the right, and receives into its first half from the left. */
static inline void pass_around(int bytes, unsigned key) {
    unsigned *in = malloc(2 * bytes), *out = in + bytes / 4, left = (rank + size - 1) % size;
    fill(out, bytes, key * size + rank);
    MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + 1) % size, 0, in, bytes, MPI_BYTE, left, 0, WORLD, IGNORE);
    verify(in, bytes, key * size + left);
    free(in);
}

/* Enough calls for the communicator to get its shared memory. */
static inline void warm_up(void) {
    for (int call = 0; call < 40; call++) MPI_Barrier(WORLD);
}
