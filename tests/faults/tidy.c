/* Uses much of MPI, frees what it has made, and then finds nothing of the library's left in the process. */
#include "faults.h"
#include <dirent.h>

static int entries(const char *folder) {
    DIR *listing = opendir(folder);
    int count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

/* The bytes of the mappings whose line has the word. The heap and the stack may grow. */
static long mapped(const char *word) {
    char line[4096];
    long bytes = 0, start, end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        if (strstr(line, word) && !strchr(line, '[') && sscanf(line, "%lx-%lx", &start, &end) == 2) bytes += end - start;
    fclose(maps);
    return bytes;
}

static unsigned hash_environment(void) {
    unsigned hash = 0;
    for (char **variable = environ; *variable; variable++)
        for (char *letter = *variable; *letter; letter++) hash = hash * 31 + *letter;
    return hash;
}

static void *allocate(void *unused) { return malloc(1); }

/* libc keeps an ended thread's stack and arena for the next one. */
static void prime_libc(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    void *block;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 2 * MIB);
    pthread_create(&thread, &attributes, allocate, NULL);
    pthread_join(thread, &block);
    free(block);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type) { *(int *)inout += *(int *)in; }
static void ignore(MPI_Comm *comm, int *code, ...) {}

static void use_objects(void) {
    MPI_Comm copies[300];
    MPI_Datatype column;
    MPI_Errhandler handler;
    MPI_Group group;
    MPI_Info info;
    MPI_Op operation;
    MPI_Request request;
    int numbers[8] = {0}, key, code;
    void *memory;
    for (int i = 0; i < LENGTH(copies); i++) MPI_Comm_dup(MPI_COMM_SELF, &copies[i]);
    for (int i = 0; i < LENGTH(copies); i++) MPI_Comm_free(&copies[i]);
    MPI_Comm_split(WORLD, 0, -rank, copies);
    MPI_Comm_create_errhandler(ignore, &handler), MPI_Comm_set_errhandler(*copies, handler), MPI_Errhandler_free(&handler);
    CHECK(MPI_Send(NULL, 0, MPI_INT, size, 0, *copies) != MPI_SUCCESS);
    MPI_Add_error_class(&code), MPI_Add_error_string(code, "mine");
    MPI_Remove_error_string(code), MPI_Remove_error_class(code);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(*copies, key, numbers), MPI_Comm_free_keyval(&key);
    MPI_Comm_group(*copies, &group), MPI_Group_free(&group);
    MPI_Info_create(&info), MPI_Info_set(info, "key", "value"), MPI_Info_free(&info);
    MPI_Alloc_mem(64, MPI_INFO_NULL, &memory), MPI_Free_mem(memory);
    MPI_Type_vector(4, 1, 2, MPI_INT, &column), MPI_Type_commit(&column), MPI_Type_set_name(column, "column");
    MPI_Type_set_name(MPI_INT, "whole");
    MPI_Bcast(numbers, 1, column, 0, *copies), MPI_Type_free(&column);
    MPI_Allreduce(MPI_IN_PLACE, numbers, 1, MPI_SHORT_INT, MPI_MAXLOC, *copies);
    MPI_Op_create(add, 1, &operation);
    MPI_Allreduce_init(MPI_IN_PLACE, numbers, 1, MPI_INT, operation, *copies, MPI_INFO_NULL, &request);
    MPI_Start(&request), MPI_Wait(&request, IGNORE), MPI_Request_free(&request), MPI_Op_free(&operation);
    MPI_Comm_free(copies);
}

static void use_window_and_file(void) {
    MPI_File file;
    MPI_Win window;
    int *base;
    MPI_Win_allocate(MIB, sizeof(int), MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window), MPI_Put(&rank, 1, MPI_INT, 0, rank, 1, MPI_INT, window), MPI_Win_fence(0, window);
    /* A container's is small. */
    EQUAL(mapped("/dev/shm"), 0);
    MPI_Win_free(&window);
    OK(MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    OK(MPI_File_write_at_all(file, rank * sizeof rank, &rank, 1, MPI_INT, IGNORE));
    MPI_File_close(&file);
}

/* With "checked", a memory checker maps what it likes. */
int main(int argc, char **argv) {
    prime_libc();
    long descriptors = entries("/proc/self/fd"), bytes = mapped(""), environment = hash_environment();
    start_at(MPI_THREAD_MULTIPLE);
    EQUAL(hash_environment(), environment);
    CHECK(mapped("memfd:") > 0);
    warm_up(), pass_around(8, 1), pass_around(MIB, 2), use_objects(), use_window_and_file();
    /* Long enough for mpiexec to take snapshots of the waiting ranks. */
    if (rank == size - 1) usleep(1500000);
    MPI_Finalize();
    EQUAL(entries("/proc/self/fd"), descriptors);
    EQUAL(mapped("memfd:"), 0);
    WAY("plain") EQUAL(mapped(""), bytes);
    /* The kernel lets a joiner go on just before it stops counting the thread. */
    for (int tries = 0; status_of("Threads") > 1; tries++) CHECK(tries < 1000 && !usleep(10000));
}
