/* Preloaded into a program that was built elsewhere, to print the cache's counters at its end. */
#include "counters.h"

int MPI_Init(int *argc, char ***argv) {
    start_counting();
    return PMPI_Init(argc, argv);
}

int MPI_Finalize(void) {
    printf("hits %lld invalidations %lld\n", counted(HITS), counted(INVALIDATIONS));
    return PMPI_Finalize();
}
