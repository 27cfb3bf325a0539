/* A C program on four ranks that calls guest.rs. Its argument is the thread level: 0 is the highest. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "handles.h"

int join_digits(int handle, int digit);

int main(int argc, char **argv) {
    const int levels[] = {MPI_THREAD_MULTIPLE, MPI_THREAD_SERIALIZED, MPI_THREAD_SINGLE};
    int provided, rank, received;
    assert(join_digits(0, 1) == -1);
    MPI_Init_thread(&argc, &argv, levels[atoi(argv[1])], &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int world = MPI_Comm_c2f(MPI_COMM_WORLD);

    /* This message waits through all runs, and DASH must not take it. */
    MPI_Request sending;
    MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % 4, 0, MPI_COMM_WORLD, &sending);

    assert(join_digits(world, rank + 1) == 1234);
    MPI_Comm half, between;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    assert(join_digits(MPI_Comm_c2f(half), rank + 1) == (rank % 2 ? 42 : 31));

    assert(join_digits(MPI_Comm_c2f(MPI_COMM_NULL), 1) == -1);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank % 2 ? 2 : 3, 1, &between);
    assert(join_digits(MPI_Comm_c2f(between), 1) == -1);
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);

    MPI_Recv(&received, 1, MPI_INT, (rank + 3) % 4, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    assert(received == (rank + 3) % 4);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);

    /* MPICH 4 can hang in MPI_Finalize over TCP unless the ranks arrive together and idle. */
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(100000);
    MPI_Finalize();
    assert(join_digits(world, 1) == -1);
    printf("the host is done\n");
    return 0;
}
