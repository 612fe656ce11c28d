/* Rank 0 sends far more than rank 1 takes. Nothing is lost, and neither grows by much. */
#include "faults.h"

enum { MOST_GROWTH_KIB = 32 << 10, LAST_WORDS = 24 };

static unsigned data[MIB / 4];

/* Rank 1 is late, and meanwhile either sleeps or polls for something else. */
static void be_late(int polls) {
    int found;
    for (double end = MPI_Wtime() + 0.5; rank == 1 && MPI_Wtime() < end;)
        if (polls) MPI_Iprobe(0, 1, WORLD, &found, IGNORE);
        else usleep(10000);
}

static void flood(int bytes, int count, int polls, int is_collective) {
    be_late(polls);
    for (int number = 0; number < count; number++) {
        if (rank == 0) data[0] = data[bytes / 4 - 1] = number;
        if (is_collective) MPI_Bcast(data, bytes, MPI_BYTE, 0, WORLD);
        else if (rank == 0) MPI_Send(data, bytes, MPI_BYTE, 1, 0, WORLD);
        else MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, IGNORE);
        CHECK(data[0] == number && data[bytes / 4 - 1] == number);
    }
}

/* Rank 1 is stopped for a while, so that not even its service thread takes anything. */
static void flood_window(int count) {
    char command[64];
    int one = 1, sum = 0, pid = getpid();
    MPI_Win window;
    MPI_Win_create(&sum, sizeof sum, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        for (int number = 0; number < count; number++) {
            MPI_Accumulate(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, window);
            if (number > 0) continue;
            MPI_Win_flush(1, window);
            sprintf(command, "kill -STOP %d; (sleep 2; kill -CONT %d) &", pid, pid);
            CHECK(!system(command));
        }
        MPI_Win_unlock(1, window);
    }
    MPI_Win_free(&window);
    EQUAL(sum, rank * count);
}

/* Rank 0 goes into MPI_Finalize with buffered and freed sends that rank 1 has not begun to receive. */
static void leave_early(void) {
    static unsigned kept[LAST_WORDS][MIB / 4];
    MPI_Request request;
    if (rank == 0) MPI_Buffer_attach(malloc(LAST_WORDS * MIB), LAST_WORDS * MIB);
    be_late(0);
    for (int number = 0; number < LAST_WORDS; number++) {
        int bytes = MIB >> number % 19;
        fill(kept[number], bytes, number);
        if (rank == 1) MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, IGNORE), verify(data, bytes, number);
        else if (number % 2) MPI_Bsend(kept[number], bytes, MPI_BYTE, 1, 0, WORLD);
        else MPI_Isend(kept[number], bytes, MPI_BYTE, 1, 0, WORLD, &request), MPI_Request_free(&request);
    }
}

int main(int argc, char **argv) {
    start();
    long before = status_of("VmHWM");
    for (int polls = 0; polls < 2; polls++) {
        WAY("short") flood(8, 200000, polls, 0), flood(4096, 20000, polls, 0);
        WAY("long") flood(MIB / 8, 1000, polls, 0);
        WAY("collective") flood(4096, 20000, polls, 1);
    }
    WAY("window") flood_window(500000);
    CHECK(status_of("VmHWM") - before < MOST_GROWTH_KIB);
    WAY("last") leave_early();
    return MPI_Finalize();
}
