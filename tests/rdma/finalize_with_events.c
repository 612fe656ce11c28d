/* MVAPICH2's failure: a limit event that was taken and never acknowledged, for which `ibv_destroy_srq` then waited.
 * Each rank floods the next, and says whether events came during MPI_Finalize. */
#include "counters.h"

int main(void) {
    start_counting();
    start();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 40; i++) {
        MPI_Request request;
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Isend(NULL, 0, MPI_BYTE, (rank + 1) % size, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    long long before = counted(LIMIT_EVENTS);
    MPI_Finalize();
    if (counted(LIMIT_EVENTS) > before) puts("events");
    return 0;
}
