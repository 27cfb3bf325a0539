/* OpenSHMEM's get and fetch-add on a neighbour, for two ranks. */
#include <shmem.h>

#include "peer.h"

static long *values, *counter, added;
static double *elapsed;

static void barrier(void) { shmem_barrier_all(); }

static double slowest(double seconds) {
    *elapsed = seconds;
    barrier();
    double other = shmem_double_g(elapsed, 1 - rank);
    return other > seconds ? other : seconds;
}

static void get(long count) {
    for (long i = 0; i < count; i++) CHECK(shmem_long_g(&values[i % VISITED], 1 - rank) == i % VISITED);
}

static void fetch_add(long count) {
    for (long i = 0; i < count; i++) CHECK(shmem_long_atomic_fetch_add(counter, 1, 1 - rank) == added++);
}

int main(int argc, char **argv) {
    shmem_init();
    CHECK(argc == 3 && shmem_n_pes() == 2);
    rank = shmem_my_pe();
    values = shmem_malloc(VISITED * sizeof *values);
    counter = shmem_calloc(1, sizeof *counter);
    elapsed = shmem_malloc(sizeof *elapsed);
    for (long i = 0; i < VISITED; i++) values[i] = i;

    serve(argv, "get", get);
    serve(argv, "fetch_add", fetch_add);
    shmem_finalize();
    return 0;
}
