// ranks: 2
/* A rank that polls its own memory under its own lock still hears the rank that is to write it. */
#include "windows.h"

int main(void) {
    start();
    EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, 1);
        for (long round = 1, seen = 0; round <= 20; round++) {
            while (seen != round) {
                MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.win);
                if (rank == 0) MPI_Get(&seen, 1, MPI_LONG, 0, at(&window, 0, 0), 1, MPI_LONG, window.win);
                if (rank == 1) MPI_Put((seen = round, &seen), 1, MPI_LONG, 0, at(&window, 0, 0), 1, MPI_LONG, window.win);
                MPI_Win_unlock(0, window.win);
            }
            MPI_Barrier(MPI_COMM_WORLD);
        }
        close_window(&window);
    }
    return MPI_Finalize();
}
