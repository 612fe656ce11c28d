/* Ways of being stuck for good. A comment names each line that a report must give. */
#include "faults.h"

static char data[32 * MIB], other_data[MIB];

static void *receive(void *tag) {
    MPI_Recv(NULL, 0, MPI_INT, (rank + size - 1) % size, (int)(long)tag, WORLD, IGNORE); /* @receive */
    return NULL;
}

static void *idle(void *unused) {
    while (pause()) continue;
    return NULL;
}

int main(int argc, char **argv) {
    int index;
    MPI_Comm other;
    MPI_Request requests[2];
    start_at(strcmp(argv[1], "threads") ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE);
    WAY("ring") receive((void *)5);
    WAY("tag") {
        if (rank == 1) MPI_Ssend(data, 1, MPI_INT, 0, 7, WORLD);    /* @ssend */
        if (rank == 0) MPI_Probe(1, 8, WORLD, IGNORE);              /* @probe */
        MPI_Barrier(WORLD);                                         /* @barrier */
    }
    WAY("sends") MPI_Send(data, sizeof data, MPI_BYTE, 1 - rank, 3, WORLD); /* @send */
    WAY("communicator") {
        MPI_Comm_dup(WORLD, &other);
        MPI_Comm_set_name(other, "ocean");
        if (rank == 1) MPI_Send(data, 1, MPI_INT, 0, 7, other);
        if (rank == 0) MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 7, WORLD, IGNORE);
    }
    WAY("finalize") {
        warm_up();
        if (rank == 1) MPI_Barrier(WORLD);
    }
    WAY("requests") {
        MPI_Irecv(data, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[0]);
        MPI_Issend(other_data, 1, MPI_INT, 1 - rank, 2, WORLD, &requests[1]);
        if (rank == 0) MPI_Waitany(2, requests, &index, IGNORE);
        if (rank == 1) MPI_Ibarrier(WORLD, &requests[0]), MPI_Wait(&requests[0], IGNORE);
    }
    WAY("roots") MPI_Bcast(data, 1, MPI_INT, 1 - rank, WORLD);
    WAY("lengths") {
        warm_up();
        MPI_Bcast(data, rank == 0 ? 0 : 8, MPI_BYTE, 0, WORLD);
    }
    WAY("lock") {
        MPI_Win window;
        void *base;
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window);
        if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Barrier(WORLD);
        if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window), MPI_Win_unlock(0, window);
        MPI_Barrier(WORLD);
    }
    WAY("threads") {
        pthread_t thread;
        pthread_create(&thread, NULL, receive, (void *)1);
        receive((void *)2);
    }
    /* At this level, a thread outside MPI cannot help. */
    WAY("funneled") {
        pthread_t thread;
        pthread_create(&thread, NULL, idle, NULL);
        receive((void *)2);
    }
    WAY("spawned") {
        MPI_Comm_get_parent(&other);
        if (other == MPI_COMM_NULL)
            MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Recv(data, 1, MPI_INT, 0, 4, other, IGNORE);
    }
    return MPI_Finalize();
}
