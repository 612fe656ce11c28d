// ranks: 4; env: TERN_PRETEND_NODES=2; network: no
/* When the ranks disagree on a length, none takes wrong data for a result, whichever node it is on. */
#include "check.h"

int main(void) {
    start();
    return_errors();
    for (int odd_one = 0; odd_one < size; odd_one++) {
        int count = rank == odd_one ? 1 : 2, out[2] = {1, 1}, in[8] = {0}, root = (odd_one + 1) % size;
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        CHECK(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
        CHECK(MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, root, comm) != MPI_SUCCESS || rank != root);
        CHECK(MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, comm) != MPI_SUCCESS);
        out[1] = rank == root;
        CHECK(MPI_Bcast(out, count, MPI_INT, root, comm) != MPI_SUCCESS || (count == 2 && out[1] == 1));
        MPI_Comm_free(&comm);
    }
    return MPI_Finalize();
}
