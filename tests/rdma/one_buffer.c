/* 1,000 sends of one buffer register it once, at each end. */
#include "counters.h"

enum { SENDS = 1000, WORDS = 8200 };

int main(void) {
    long *words = malloc(WORDS * sizeof(long));
    start_counting();
    start();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < SENDS; round++) pass(words, WORDS, round);
    EQUAL(counted(MISSES), 1);
    EQUAL(counted(HITS), SENDS - 1);
    EQUAL(counted(RDMA_BYTES), rank == 0 ? SENDS * WORDS * sizeof(long) : 0);
    return MPI_Finalize();
}
