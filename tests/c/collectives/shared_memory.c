// ranks: 2 3 7
/* A seeded mix of the collectives that go straight through shared memory, at lengths around each of their limits,
 * several at a time, with ranks that fall behind. */
#include <stdint.h>
#include <unistd.h>

#include "check.h"

enum { BARRIER, BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, ALLREDUCE, REDUCE, REDUCE_SCATTER, KINDS, OVERLAPPING = 4 };

typedef struct {
    int kind, count, root, stride, in_place;
    unsigned salt, *send, *receive;
    MPI_Datatype type;
} Call;

static unsigned draw(unsigned bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % bound;
}

static unsigned value(const Call *call, int owner, long index) { return call->salt + owner * 7919u + index * 31u; }

static unsigned sum(const Call *call, long index) {
    unsigned total = 0;
    for (int owner = 0; owner < size; owner++) total += value(call, owner, index);
    return total;
}

static Call prepare(void) {
    static const int COUNTS[] = {0, 1, 12, 13, 1024, 1025, 2049, 9000, 32768, 70001, 140000};
    Call call = {.kind = draw(KINDS), .root = draw(size), .stride = 1 + (draw(4) == 0), .salt = draw(1 << 30)};
    call.count = COUNTS[draw(draw(8) ? 7 : LENGTH(COUNTS))];
    call.in_place = draw(3) == 0 && (rank == call.root || (call.kind != REDUCE && call.kind != GATHER && call.kind != SCATTER));
    long sent = call.count * (call.kind == SCATTER || call.kind == ALLTOALL || call.kind == REDUCE_SCATTER ? size : 1);
    call.send = calloc(sent * call.stride + 1, sizeof(unsigned));
    call.receive = calloc((long)call.count * size * call.stride + 1, sizeof(unsigned));
    unsigned *input = (call.in_place && call.kind != SCATTER) || call.kind == BCAST ? call.receive : call.send;
    if (call.in_place && (call.kind == GATHER || call.kind == ALLGATHER)) input += (long)rank * call.count * call.stride;
    for (long i = 0; i < sent; i++) input[i * call.stride] = value(&call, rank, i);
    MPI_Type_create_resized(MPI_UNSIGNED, 0, call.stride * sizeof(unsigned), &call.type);
    MPI_Type_commit(&call.type);
    return call;
}

#define EITHER(blocking, nonblocking, ...) (request ? nonblocking(__VA_ARGS__, request) : blocking(__VA_ARGS__))

static void make(const Call *call, MPI_Request *request) {
    const void *send = call->in_place ? MPI_IN_PLACE : call->send;
    void *receive = call->receive;
    int count = call->count;
    /* Only a predefined datatype takes the shortcuts. */
    MPI_Datatype type = call->stride == 1 && (call->salt >> rank) % 2 ? MPI_UNSIGNED : call->type;
    MPI_Comm comm = MPI_COMM_WORLD;
    switch (call->kind) {
    case BARRIER: EITHER(MPI_Barrier, MPI_Ibarrier, comm); break;
    case BCAST: EITHER(MPI_Bcast, MPI_Ibcast, receive, count, type, call->root, comm); break;
    case GATHER: EITHER(MPI_Gather, MPI_Igather, send, count, type, receive, count, type, call->root, comm); break;
    case SCATTER:
        receive = call->in_place ? MPI_IN_PLACE : receive;
        EITHER(MPI_Scatter, MPI_Iscatter, call->send, count, type, receive, count, type, call->root, comm);
        break;
    case ALLGATHER: EITHER(MPI_Allgather, MPI_Iallgather, send, count, type, receive, count, type, comm); break;
    case ALLTOALL: EITHER(MPI_Alltoall, MPI_Ialltoall, send, count, type, receive, count, type, comm); break;
    case ALLREDUCE: EITHER(MPI_Allreduce, MPI_Iallreduce, send, receive, count, type, MPI_SUM, comm); break;
    case REDUCE: EITHER(MPI_Reduce, MPI_Ireduce, send, receive, count, type, MPI_SUM, call->root, comm); break;
    default: EITHER(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, send, receive, count, type, MPI_SUM, comm);
    }
}

static void check(Call *call) {
    int kind = call->kind, count = call->count;
    int blocks = kind == GATHER || kind == ALLGATHER || kind == ALLTOALL ? size : kind != BARRIER;
    if (kind == SCATTER ? call->in_place : (kind == GATHER || kind == REDUCE) && rank != call->root) blocks = 0;
    for (int block = 0; block < blocks; block++)
        for (long i = 0; i < count; i++) {
            unsigned *element = &call->receive[((long)block * count + i) * call->stride];
            long index = kind == SCATTER || kind == ALLTOALL || kind == REDUCE_SCATTER ? (long)rank * count + i : i;
            EQUAL(*element, kind >= ALLREDUCE ? sum(call, index) : value(call, kind == BCAST || kind == SCATTER ? call->root : block, index));
            if (call->stride == 2) EQUAL(element[1], 0);
        }
    MPI_Type_free(&call->type);
    free(call->send);
    free(call->receive);
}

int main(void) {
    start();
    for (int round = 0; round < 400; round++) {
        Call calls[OVERLAPPING];
        MPI_Request requests[OVERLAPPING];
        int count = 1 + draw(OVERLAPPING);
        /* Long enough for the others to fall asleep. */
        if ((int)draw(100 * size) == rank) usleep(10000);
        for (int i = 0; i < count; i++) {
            calls[i] = prepare();
            requests[i] = MPI_REQUEST_NULL;
            make(&calls[i], draw(2) ? &requests[i] : NULL);
        }
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count; i++) check(&calls[i]);
    }
    /* A root that runs far ahead of its readers. */
    if (rank == 1) usleep(20000);
    for (int i = 0; i < 1000; i++) {
        int data[300] = {[299] = rank == 0 ? i : -1};
        MPI_Bcast(data, 300, MPI_INT, 0, MPI_COMM_WORLD);
        EQUAL(data[299], i);
    }
    MPI_Finalize();
}
