/* Timing for the peers, by the rules of src/timing.rs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LEN (1L << 25)
/* The neighbour's elements that `get` visits in turn. */
#define VISITED 1024

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: wrong result: %s\n", __FILE__, __LINE__, #condition); \
            exit(1); \
        } \
    } while (0)

static int rank;
static void barrier(void);
static double slowest(double seconds);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double in_step(void (*work)(long), long count) {
    barrier();
    double start = now();
    work(count);
    return slowest(now() - start);
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* If this is the wanted variable, prints VARIABLE=SECONDS: the median time of one operation. */
static void report(const char *wanted, const char *variable, void (*work)(long)) {
    if (strcmp(wanted, variable) != 0) return;
    enum { BATCHES = 11 };
    double seconds[BATCHES];
    long count = 1;
    while (in_step(work, count) < 0.02 || in_step(work, count) < 0.02) count *= 2;
    for (int i = 0; i < BATCHES; i++) seconds[i] = in_step(work, count) / count;
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    if (rank == 0) printf("%s=%g\n", variable, seconds[BATCHES / 2]);
    fflush(stdout);
}
