/* A library that shared.rs shares its MPI with. */
#include <mpi.h>

/* Adds the number that rank 0 sends from Rust to those of all ranks, and gives a communicator of its own. */
int library_sum(MPI_Comm comm, int number, MPI_Comm *reversed) {
    int rank, sent = 0, is_initialized;
    MPI_Initialized(&is_initialized);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) MPI_Recv(&sent, 1, MPI_INT32_T, 0, 0, comm, MPI_STATUS_IGNORE);
    number += sent;
    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, comm);
    MPI_Comm_split(comm, 0, -rank, reversed);
    return is_initialized ? number : -1;
}
