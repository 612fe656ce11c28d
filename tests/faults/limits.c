/* Leaves the library only so much room: a number of descriptors, or of KiB of address space or data. */
#include "faults.h"
#include <sys/resource.h>

static void limit(int resource, long value) { CHECK(!setrlimit(resource, &(struct rlimit){value, value})); }

int main(int argc, char **argv) {
    long room = atol(argv[2]);
    MPI_Comm copy;
    MPI_Request request;
    MPI_Win window;
    void *base;
    WAY("descriptors") limit(RLIMIT_NOFILE, 4 + room);
    WAY("addresses") limit(RLIMIT_AS, (status_of("VmSize") + room) << 10);
    start_at(MPI_THREAD_MULTIPLE);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Barrier(copy);
    warm_up();
    MPI_Win_allocate(4 * MIB, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_free(&window);
    WAY("memory") {
        limit(RLIMIT_DATA, (status_of("VmData") + room) << 10);
        for (;;) MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
    }
    return MPI_Finalize();
}
