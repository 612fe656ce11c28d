/* Finds the steady temperature of a square plate whose top edge is held at 1 and whose other edges at 0, by Jacobi's
 * method. Each rank has a band of rows, and swaps its edge rows with its neighbours at every step.
 *
 *     mpicc heat.c -o heat && mpiexec -n 4 ./heat */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 48, WIDTH = SIDE + 2 };
static const double TOLERANCE = 1e-4;

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks > SIDE) {
        fprintf(stderr, "there are more ranks than rows\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    int first = SIDE * rank / ranks, rows = SIDE * (rank + 1) / ranks - first;
    double(*now)[WIDTH] = calloc(rows + 2, sizeof *now), (*next)[WIDTH] = calloc(rows + 2, sizeof *next);
    for (int column = 0; column < WIDTH && rank == 0; column++) now[0][column] = next[0][column] = 1;

    int steps = 0;
    for (double change = 1; change > TOLERANCE; steps++) {
        MPI_Request requests[4];
        MPI_Irecv(now[0], WIDTH, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(now[rows + 1], WIDTH, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Isend(now[1], WIDTH, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(now[rows], WIDTH, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
        change = 0;
        for (int i = 1; i <= rows; i++)
            for (int j = 1; j <= SIDE; j++) {
                next[i][j] = ((now[i - 1][j] + now[i + 1][j]) + (now[i][j - 1] + now[i][j + 1])) / 4;
                if (next[i][j] - now[i][j] > change) change = next[i][j] - now[i][j];
            }
        MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        double(*old)[WIDTH] = now;
        now = next, next = old;
    }

    int middle = SIDE / 2 - first;
    if (1 <= middle && middle <= rows) printf("after %d steps the middle is at %.12f\n", steps, now[middle][SIDE / 2]);
    free(now);
    free(next);
    return MPI_Finalize();
}
