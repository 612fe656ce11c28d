/* Two of Open MPI's failures. Its cache looked a freed block up by its start, and so kept an entry for the second half.
 * And under jemalloc, whose `free` calls `madvise` with a lock held, its hook called `free` again. */
#include "counters.h"

/* glibc gives back a block of this length whatever it has seen before. */
enum { BLOCK = 33 << 20, WORDS = 20000, ROUNDS = 20 };

int main(void) {
    long *last = NULL;
    int reuses = 0;
    start_counting();
    start();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        char *block = malloc(BLOCK);
        /* jemalloc varies where in its page a block starts. */
        long *second_half = (long *)(((size_t)block + BLOCK / 2 + 4096) & ~4095UL);
        reuses += second_half == last;
        pass(last = second_half, WORDS, 2 * round);
        pass(second_half, WORDS, 2 * round + 1);
        free(block);
    }
    CHECK(reuses > 0);
    EQUAL(counted(HITS), ROUNDS);
    CHECK(counted(INVALIDATIONS) >= ROUNDS - 1);
    return MPI_Finalize();
}
