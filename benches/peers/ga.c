/* Global Arrays' get, fetch-add, copy and sum, for two ranks. */
#include <ga.h>
#include <macdecls.h>
#include <mpi.h>

#include "peer.h"

#define COPIED (1 << 20)

static int words, reals, neighbours_first;
static long added, buffer[COPIED];

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static double slowest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void get(long count) {
    for (long i = 0; i < count; i++) {
        int index = neighbours_first + i % VISITED, stride = 1;
        long value;
        NGA_Get(words, &index, &index, &value, &stride);
        CHECK(value == index);
    }
}

static void fetch_add(long count) {
    int index = neighbours_first + COPIED;
    for (long i = 0; i < count; i++) CHECK(NGA_Read_inc(words, &index, 1) == index + added++);
}

static void copy(long count) {
    int last = neighbours_first + COPIED - 1, stride = 1;
    for (long i = 0; i < count; i++) NGA_Get(words, &neighbours_first, &last, buffer, &stride);
    CHECK(buffer[COPIED - 1] == last);
}

/* Global Arrays has no sum. Its 1-norm of positive numbers is one, and reads each element once. */
static void sum(long count) {
    for (long i = 0; i < count; i++) {
        double norm;
        GA_Norm1(reals, &norm);
        CHECK(norm == LEN);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    GA_Initialize();
    CHECK(argc == 3 && GA_Nnodes() == 2 && MA_init(C_DBL, 1 << 20, 1 << 20));
    rank = GA_Nodeid();

    int len = LEN, first, last, stride;
    long *mine;
    double one = 1;
    words = NGA_Create(C_LONG, 1, &len, "words", NULL);
    reals = NGA_Create(C_DBL, 1, &len, "reals", NULL);
    GA_Fill(reals, &one);
    NGA_Distribution(words, 1 - rank, &neighbours_first, &last);
    NGA_Distribution(words, rank, &first, &last);
    NGA_Access(words, &first, &last, &mine, &stride);
    for (int i = first; i <= last; i++) mine[i - first] = i;
    NGA_Release_update(words, &first, &last);
    GA_Sync();

    serve(argv, "get", get);
    serve(argv, "fetch_add", fetch_add);
    serve(argv, "copy", copy);
    serve(argv, "sum", sum);
    GA_Terminate();
    MPI_Finalize();
    return 0;
}
