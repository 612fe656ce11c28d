/* A send, a put and a get that are longer than the device's longest message. The argument says how they must go:
 * `pinned`, `copied` through verbs, or by `tcp`. */
#include "counters.h"

enum { WORDS = (8 << 20) / sizeof(long) + 12345, BYTES = WORDS * sizeof(long) };

int main(int argc, char **argv) {
    long *words = malloc(BYTES);
    MPI_Win win;
    start_counting();
    start();
    MPI_Barrier(MPI_COMM_WORLD);
    pass(words, WORDS, 1);

    MPI_Win_create(words, rank == 1 ? BYTES : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank == 0) fill(words, WORDS, 2);
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Put(words, WORDS, MPI_LONG, 1, 0, WORDS, MPI_LONG, win);
    MPI_Win_fence(0, win);
    verify(words, WORDS, 2);
    if (rank == 1) fill(words, WORDS, 3);
    MPI_Win_fence(0, win);
    if (rank == 0) MPI_Get(words, WORDS, MPI_LONG, 1, 0, WORDS, MPI_LONG, win);
    MPI_Win_fence(0, win);
    verify(words, WORDS, 3);
    MPI_Win_free(&win);

    int is_pinned = !strcmp(argv[1], "pinned");
    EQUAL(counted(CONNECTIONS), strcmp(argv[1], "tcp") != 0);
    EQUAL(counted(RDMA_BYTES), is_pinned && rank == 0 ? 3 * BYTES : 0);
    if (strcmp(argv[1], "tcp")) EQUAL(counted(MISSES), is_pinned);
    return MPI_Finalize();
}
