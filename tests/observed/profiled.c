/* A ring with one slow rank. Its file's name must stay text in the page. */
#include <unistd.h>

#include "check.h"

int main(void) {
    static char out[1000], in[1000];
    start();
    for (int round = 0; round < 10; round++) {
        if (rank == 1) usleep(50000);
#line 40 "<img src=x onerror=alert(1)>DATA.c"
        MPI_Sendrecv(out, 100 * (rank % 10 + 1), MPI_BYTE, (rank + 1) % size, 0, in, sizeof in, MPI_BYTE,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
