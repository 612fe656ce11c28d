/* Checks a job on as many hosts as the first argument says. The second may be "abort", "deadlock", "quit",
 * "spawn" or "stream". */
#include "../c/check.h"

static void spawn_and_connect(char **argv) {
    char port[MPI_MAX_PORT_NAME], host[MPI_MAX_PROCESSOR_NAME];
    MPI_Comm parent, others, again, all;
    int length, one = 1, total, all_size;
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", "n3");
        MPI_Comm_spawn(argv[0], argv + 1, 2, info, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
        if (rank == 0) {
            MPI_Open_port(MPI_INFO_NULL, port);
            MPI_Publish_name("ocean", MPI_INFO_NULL, port);
        }
        MPI_Barrier(others);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &again);
    } else {
        MPI_Get_processor_name(host, &length);
        CHECK(!strcmp(host, "n3"));
        MPI_Barrier(others = parent);
        MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &again);
    }
    MPI_Intercomm_merge(again, parent != MPI_COMM_NULL, &all);
    MPI_Comm_size(all, &all_size);
    MPI_Allreduce(&one, &total, 1, MPI_INT, MPI_SUM, all);
    CHECK(total == all_size && total > size);
    MPI_Comm_disconnect(&again);
    MPI_Comm_disconnect(&others);
}

static void stream(void) {
    static char data[1 << 22];
    for (long round = 0;; round++) {
        MPI_Bcast(data, sizeof data, MPI_CHAR, (int)(round % size), MPI_COMM_WORLD);
        if (rank == 0 && round == 3) fclose(fopen("streaming", "w"));
    }
}

int main(int argc, char **argv) {
    const char *mode = argc > 2 ? argv[2] : "";
    int sum, hosts, is_first, local_rank, *is_global, flag;
    MPI_Comm parent, host;
    start();
    MPI_Comm_get_parent(&parent);
    if (!strcmp(mode, "spawn")) spawn_and_connect(argv);
    if (!strcmp(mode, "stream")) stream();
    if (!strcmp(mode, "abort") && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 42);
    if (!strcmp(mode, "deadlock")) MPI_Ssend(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    if (parent == MPI_COMM_NULL) {
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
        MPI_Comm_rank(host, &local_rank);
        is_first = local_rank == 0;
        MPI_Allreduce(&is_first, &hosts, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        EQUAL(hosts, atoi(argv[1]));
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL, &is_global, &flag);
        CHECK(hosts == 1 || !flag || !*is_global);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        EQUAL(sum, size * (size - 1) / 2);
        if (rank == 0) printf("%d ranks on %d hosts\n", size, hosts);
    }
    if (!strcmp(mode, "quit")) {
        fflush(stdout);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) MPI_Abort(MPI_COMM_WORLD, 42);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
