/* Runs the command in its argument, which breaks the path, and carries on sending. The job must end with an error. */
#include "counters.h"

int main(int argc, char **argv) {
    long word;
    start();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) CHECK(system(argv[1]) == 0);
    for (long round = 0;; round++) pass(&word, 1, round);
}
