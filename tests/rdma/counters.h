/* Tern's counters, through MPI_T, and buffers whose bytes depend on their place and on a round. */
#include "check.h"

enum { CONNECTIONS, LIMIT_EVENTS, RDMA_BYTES, HITS, MISSES, REFUSALS, INVALIDATIONS, COUNTERS };

static MPI_T_pvar_session session;
static MPI_T_pvar_handle handles[COUNTERS];

/* To be called before MPI starts. */
static inline void start_counting(void) {
    static const char *names[] = {"TERN_VERBS_CONNECTIONS", "TERN_VERBS_LIMIT_EVENTS", "TERN_RDMA_BYTES",
                                  "TERN_PIN_HITS",          "TERN_PIN_MISSES",         "TERN_PIN_REFUSALS",
                                  "TERN_PIN_INVALIDATIONS"};
    int provided, index, count;
    EQUAL(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
    EQUAL(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
    for (int which = 0; which < COUNTERS; which++) {
        EQUAL(MPI_T_pvar_get_index(names[which], MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
        EQUAL(MPI_T_pvar_handle_alloc(session, index, NULL, handles + which, &count), MPI_SUCCESS);
        EQUAL(MPI_T_pvar_start(session, handles[which]), MPI_SUCCESS);
    }
}

static inline long long counted(int which) {
    unsigned long long value;
    EQUAL(MPI_T_pvar_read(session, handles[which], &value), MPI_SUCCESS);
    return value;
}

static inline void fill(long *words, long count, long round) {
    for (long i = 0; i < count; i++) words[i] = i * 1000003 + round;
}

static inline void verify(const long *words, long count, long round) {
    for (long i = 0; i < count; i++) EQUAL(words[i], i * 1000003 + round);
}

/* From rank 0 to rank 1. */
static inline void pass(long *words, int count, long round) {
    if (rank == 0) {
        fill(words, count, round);
        MPI_Send(words, count, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(words, count, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        verify(words, count, round);
    }
}
