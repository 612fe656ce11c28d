/* Correct programs that look stuck. Each makes the file `ready`, and goes on when there is a file `go`. */
#include "faults.h"
#include <sys/ptrace.h>
#include <sys/wait.h>

static unsigned data[MIB / 4];
static MPI_Request request;

static void hold(void) {
    publish("ready", "");
    await_file("go");
}

static void *send_late(void *unused) {
    hold();
    MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    return NULL;
}

static void *complete_late(void *unused) {
    hold();
    MPI_Grequest_complete(request);
    return NULL;
}

static void hold_in_handler(int number) { hold(); }
static void hold_in_operation(void *in, void *inout, int *count, MPI_Datatype *type) { rank == 0 ? hold() : (void)0; }
static int query(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int release(void *state) { return MPI_SUCCESS; }
static int cancel(void *state, int is_complete) { return MPI_SUCCESS; }

/* Rank 1 is stopped inside MPI_Recv, and rank 0 then sends it more than a socket holds. */
static void send_to_stopped(void) {
    char pid[16];
    if (rank == 1) {
        sprintf(pid, "%d", getpid());
        publish("stopped", pid);
    } else {
        fetch("stopped", pid, sizeof pid);
        usleep(500000);
        kill(atoi(pid), SIGSTOP);
        publish("ready", "");
    }
    for (int round = 0; round < 40; round++) {
        if (rank == 0) fill(data, MIB / 4, round), MPI_Send(data, MIB / 4, MPI_BYTE, 1, 0, WORLD);
        if (rank == 1) MPI_Recv(data, MIB / 4, MPI_BYTE, 0, 0, WORLD, IGNORE), verify(data, MIB / 4, round);
    }
}

/* Returns only in the child, which the parent traces. */
static void go_under_debugger(void) {
    int status, child = fork();
    if (child == 0) CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    if (child != 0) waitpid(child, &status, 0), exit(WEXITSTATUS(status));
}

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME];
    pthread_t thread;
    MPI_Comm other;
    MPI_Op operation;
    int done = 0;
    WAY("debugger") go_under_debugger();
    start_at(strstr("thread generalized", argv[1]) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    WAY("slow") {
        if (rank == 1) send_late(NULL);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE); /* @slow */
    }
    WAY("polling") if (rank == 0) {
        publish("ready", "");
        while (access("go", F_OK)) MPI_Iprobe(1, 0, WORLD, &done, IGNORE), usleep(1000);
    }
    WAY("thread") {
        if (rank == 1) pthread_create(&thread, NULL, send_late, NULL);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
        MPI_Barrier(WORLD);
        if (rank == 1) pthread_join(thread, NULL);
    }
    WAY("generalized") if (rank == 0) {
        MPI_Grequest_start(query, release, cancel, NULL, &request);
        pthread_create(&thread, NULL, complete_late, NULL);
        MPI_Wait(&(MPI_Request){request}, IGNORE);
        pthread_join(thread, NULL);
    }
    WAY("handler") {
        if (rank == 0) signal(SIGALRM, hold_in_handler), ualarm(600000, 0), MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
        if (rank == 1) await_file("ready"), MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    WAY("operation") {
        MPI_Op_create(hold_in_operation, 1, &operation);
        if (rank == 1) usleep(600000);
        MPI_Reduce(&done, data, 1, MPI_INT, operation, 0, WORLD);
    }
    /* Every rank is asleep in MPI nearly all the time. */
    WAY("relay") for (int turn = 0; !done; turn++) {
        if (rank == 0 && turn == 0) publish("ready", "");
        if (rank == turn % size) usleep(300000), done = !access("go", F_OK);
        MPI_Bcast(&done, 1, MPI_INT, turn % size, WORLD);
    }
    WAY("stopped") warm_up(), send_to_stopped();
    WAY("stopped-unmet") send_to_stopped();
    /* A deadlock, which someone is looking into. */
    WAY("debugger") publish("ready", ""), MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
    WAY("server") {
        if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), publish("port", port);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other);
        MPI_Bcast(data, 1, MPI_INT, 0, other);
        MPI_Comm_disconnect(&other);
    }
    WAY("client") {
        fetch("port", port, sizeof port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other);
        hold();
        MPI_Bcast(data, 1, MPI_INT, MPI_ROOT, other);
        MPI_Comm_disconnect(&other);
    }
    return MPI_Finalize();
}
