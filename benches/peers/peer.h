/* A peer's end of the talk with the driver, which src/serve.rs describes. Run as `PEER BENCHMARK SOCKET`. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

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

/* To the core that the same rank of DASH has. */
static void bind_to_core(void) {
    cpu_set_t cores;
    CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) >= 2);
    for (int core = 0, seen = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && seen++ != rank) CPU_CLR(core, &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
}

/* If `name` is the wanted benchmark, runs it as the driver commands. */
static void serve(char **argv, const char *name, void (*work)(long)) {
    if (strcmp(argv[1], name) != 0) return;
    bind_to_core();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, argv[2], sizeof address.sun_path - 1);
    int driver = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(connect(driver, (struct sockaddr *)&address, sizeof address) == 0);
    dprintf(driver, "%d\n", getpid());

    FILE *commands = fdopen(driver, "r");
    for (char line[64]; fgets(line, sizeof line, commands);) {
        long count = atol(line);
        dprintf(driver, "%.0f\n", count > 0 ? 1e9 * in_step(work, count) : 0.0);
    }
}
