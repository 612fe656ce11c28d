/* Commits the fault that its argument names, on 3 ranks. A comment marks each line that a finding must give. */
#include "check.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int ints[64], more[64];
static float floats[64];
static MPI_Request requests[4];

static void order(void) {
    if (rank == 0) MPI_Barrier(WORLD); /* barrier */
    MPI_Bcast(ints, 1, MPI_INT, 0, WORLD); /* bcast */
    if (rank != 0) MPI_Barrier(WORLD);
}

static void root(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Ibcast(ints, 1, MPI_INT, rank == 2, copy, requests); /* root */
    MPI_Wait(requests, IGNORE);
}

static void operation(void) { MPI_Allreduce(ints, more, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD); /* operation */ }

static void signature(void) { MPI_Bcast(ints, 2, rank ? MPI_FLOAT : MPI_INT, 0, WORLD); /* signature */ }

static void blocks(void) {
    int counts[] = {1, 2, 3}, places[] = {0, 8, 16};
    MPI_Gatherv(ints, rank ? 2 : 1, MPI_INT, more, counts, places, MPI_INT, 0, WORLD); /* blocks */
}

static void types(void) {
    MPI_Message message;
    for (int round = 0; round < 3000; round++) {
        if (rank == 0) MPI_Send(ints, 5, MPI_INT, 1, round, WORLD); /* sends ints */
        if (rank == 1) MPI_Irecv(floats, 9, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, requests); /* takes floats */
        if (rank == 1) MPI_Waitall(1, requests, MPI_STATUSES_IGNORE);
    }
    if (rank == 0) MPI_Send(floats, 1, MPI_FLOAT, 2, 4, WORLD);
    if (rank == 2) MPI_Mprobe(0, 4, WORLD, &message, IGNORE);
    if (rank == 2) MPI_Mrecv(ints, 1, MPI_INT, &message, IGNORE); /* takes ints */
}

static void buffering(void) {
    MPI_Send(ints, 1, MPI_INT, (rank + 1) % size, 0, WORLD); /* ring */
    MPI_Recv(more, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
}

static void buffers(void) {
    MPI_Send_init(ints, 8, MPI_INT, rank, 0, WORLD, requests); /* changed */
    MPI_Start(requests);
    ints[7]++;
    MPI_Irecv(more, 8, MPI_INT, rank, 0, WORLD, requests + 1); /* first receive */
    MPI_Iallreduce(floats, more + 7, 1, MPI_FLOAT, MPI_SUM, WORLD, requests + 2); /* second receive */
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE); /* waits */
    MPI_Request_free(requests);
}

static void windows(void) {
    MPI_Win win;
    MPI_Win_create(ints, 4 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Put(more, 1, MPI_INT, 0, 0, 1, MPI_INT, win); /* no epoch */
    MPI_Win_fence(0, win);
    if (rank == 1) MPI_Get(more, 2, MPI_INT, 0, 3, 2, MPI_INT, win); /* outside */
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void leaks(void) {
    MPI_Datatype pair;
    MPI_Comm copy;
    static char room[1000];
    MPI_Type_contiguous(2, MPI_INT, &pair); /* datatype */
    MPI_Comm_dup(WORLD, &copy); /* communicator */
    if (rank == 2) MPI_Irecv(ints, 1, MPI_INT, 0, 1, copy, requests); /* request */
    MPI_Buffer_attach(room, sizeof room);
    if (rank == 0) MPI_Bsend(ints, 3, MPI_INT, 1, 7, WORLD); /* lost */
}

/* What looks like a fault and is none. */
static void none(void) {
    MPI_Datatype every_second, pair;
    MPI_Comm half, inter;
    char packed[64];
    int position = 0, done = 0;
    MPI_Type_vector(4, 1, 2, MPI_INT, &every_second);
    MPI_Type_commit(&every_second);
    MPI_Irecv(more, 1, every_second, rank, 0, WORLD, requests);
    MPI_Irecv(more + 1, 1, every_second, rank, 0, WORLD, requests + 1);
    MPI_Isend(ints, 3, MPI_INT, rank, 0, WORLD, requests + 2);
    MPI_Pack(ints, 2, MPI_INT, packed, sizeof packed, &position, WORLD);
    MPI_Send(packed, position, MPI_PACKED, rank, 0, WORLD);
    while (!done) MPI_Request_get_status(requests[2], &done, IGNORE);
    ints[0]++;
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&every_second);

    MPI_Isend(ints, 1, MPI_INT, (rank + 1) % size, 9, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, IGNORE);

    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Bcast(ints, rank ? 2 : 4, rank ? pair : MPI_INT, 0, WORLD);
    MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_INT, ints, 1, pair, WORLD, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Type_free(&pair);

    MPI_Comm_split(WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &inter);
    MPI_Allgather(ints, rank ? 1 : 2, MPI_INT, more, rank ? 2 : 1, MPI_INT, inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

int main(int argc, char **argv) {
#define FAULT(name) if (argc == 2 && !strcmp(argv[1], #name)) return start(), name(), MPI_Finalize()
    FAULT(order); FAULT(root); FAULT(operation); FAULT(signature); FAULT(blocks); FAULT(types);
    FAULT(buffering); FAULT(buffers); FAULT(windows); FAULT(leaks); FAULT(none);
    FAIL("there is no such fault");
}
