/* The calls on the fast path, each with the most instructions that it may take. `cargo xtask instructions` runs rank 0
 * under callgrind. Rank 1 does its part first, so that rank 0 need not spin, and the best round counts. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { WARM_UP = 40, ROUNDS = 12, BURST = 16 };

static int rank;
static double out[BURST], in[BURST];
static MPI_Request requests[BURST];
static MPI_Win window;
/* In shared memory: how many times each rank has reached `meet`. */
static long *meetings;

static void meet(void) {
    long reached = __atomic_add_fetch(&meetings[rank], 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&meetings[1 - rank], __ATOMIC_SEQ_CST) < reached) sched_yield();
}

#define COUNTED(call) (({ CALLGRIND_TOGGLE_COLLECT; }), call, ({ CALLGRIND_TOGGLE_COLLECT; }))
#define WORLD MPI_COMM_WORLD

#define COLLECTIVE(name, call) \
    static void name(void) { \
        meet(); \
        if (rank == 0) usleep(500); \
        COUNTED(call); \
    }

COLLECTIVE(barrier, MPI_Barrier(WORLD))
COLLECTIVE(bcast, MPI_Bcast(in, 1, MPI_DOUBLE, 1, WORLD))
COLLECTIVE(allreduce, MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD))
COLLECTIVE(allgather, MPI_Allgather(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, WORLD))

static void pingpong(void) {
    if (rank == 1) MPI_Send(out, 1, MPI_DOUBLE, 0, 0, WORLD);
    meet();
    if (rank == 0) COUNTED(MPI_Recv(in, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE));
    if (rank == 0) COUNTED(MPI_Send(out, 1, MPI_DOUBLE, 1, 0, WORLD));
    meet();
    if (rank == 1) MPI_Recv(in, 1, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void send_burst(void) {
    for (int i = 0; i < BURST; i++) MPI_Isend(out + i, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, requests + i);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

static void receive_burst(void) {
    for (int i = 0; i < BURST; i++) MPI_Irecv(in + i, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, requests + i);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

static void sending(void) {
    if (rank == 0) COUNTED(send_burst());
    meet();
    if (rank == 1) receive_burst();
    meet();
}

static void receiving(void) {
    if (rank == 1) send_burst();
    meet();
    if (rank == 0) COUNTED(receive_burst());
    meet();
}

static void fetch_and_op(void) {
    if (rank == 0) COUNTED((MPI_Fetch_and_op(out, in, MPI_DOUBLE, 0, 2, MPI_SUM, window), MPI_Win_flush(0, window)));
}

static const struct { const char *name; void (*round)(void); int operations, limit; } CASES[] = {
    {"Recv and Send", pingpong, 1, 540},
    {"Isend and its part of Waitall", sending, BURST, 370},
    {"Irecv and its part of Waitall", receiving, BURST, 480},
    {"Barrier", barrier, 1, 270},
    {"Bcast", bcast, 1, 330},
    {"Allreduce", allreduce, 1, 540},
    {"Allgather", allgather, 1, 460},
    {"Fetch_and_op and Win_flush", fetch_and_op, 1, 280},
};

int main(void) {
    MPI_Aint bytes;
    int unit;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate_shared(rank == 0 ? 64 : 0, sizeof(long), MPI_INFO_NULL, WORLD, &meetings, &window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &meetings);
    MPI_Win_lock_all(0, window);
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        char label[100];
        snprintf(label, sizeof label, "%s;%d;%d", CASES[i].name, CASES[i].operations, CASES[i].limit);
        for (int round = 0; round < WARM_UP + ROUNDS; round++) {
            CALLGRIND_ZERO_STATS;
            CASES[i].round();
            if (round >= WARM_UP) CALLGRIND_DUMP_STATS_AT(label);
        }
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
