/* soak SEED LONGEST-DELAY ROUNDS: starts, talks and finishes, with delays of random microseconds between the steps. */
#include "faults.h"

static int longest;

static void dawdle(void) {
    if (longest && rand() % 2) usleep(rand() % longest);
}

int main(int argc, char **argv) {
    int seed = atoi(argv[1]), sum;
    longest = atoi(argv[2]);
    srand(seed * 1000 + atoi(getenv("TERN_RANK")));
    dawdle();
    start();
    for (int round = 0; round < atoi(argv[3]); round++) {
        dawdle();
        pass_around(8 << (seed + round) % 15, round);
        dawdle();
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        EQUAL(sum, size * (size - 1) / 2);
    }
    dawdle();
    MPI_Finalize();
    dawdle();
    puts("finished");
}
