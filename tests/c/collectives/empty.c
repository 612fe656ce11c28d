// ranks: 2 3
/* A collective that moves no data waits for nobody, and leaves the calls after it in step. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static void move_nothing(void) {
    int in[1], out[1];
    MPI_Datatype nothing;
    MPI_Request request;
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    MPI_Bcast(in, rank % 2, rank % 2 ? nothing : MPI_INT, 1, WORLD);
    MPI_Gather(out, 0, MPI_INT, in, 0, MPI_INT, 0, WORLD);
    MPI_Scatter(out, 0, MPI_INT, in, 0, MPI_INT, 1, WORLD);
    MPI_Allgather(out, 0, MPI_INT, rank % 2 ? NULL : in, 0, MPI_INT, WORLD);
    MPI_Alltoall(out, 0, MPI_INT, in, 0, MPI_INT, WORLD);
    MPI_Reduce(out, in, 0, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce(out, in, 0, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter_block(out, in, 0, MPI_INT, MPI_SUM, WORLD);
    MPI_Iallreduce(out, in, 0, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&nothing);
}

static void add_up(int term) {
    int sums[2];
    MPI_Request request;
    MPI_Allreduce(&term, &sums[0], 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Iallreduce(&term, &sums[1], 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sums[0] == term * size && sums[1] == sums[0]);
}

int main(void) {
    start();
    /* The ranks meet once, to set up shared memory. */
    for (int round = 0; round < 20; round++) add_up(round);
    for (int round = 1; round < 12; round++) {
        if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < round; i++) move_nothing();
        if (rank + 1 < size) MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, WORLD);
        add_up(round);
    }
    return MPI_Finalize();
}
