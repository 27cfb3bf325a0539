/* Preloaded into a rank, this stands between DASH and MPI through the profiling interface. It counts what MPI is
 * given, and can play a worse MPI:
 *   SPY_SERIALIZED, SPY_FUNNELED   provide no more than this thread level
 *   SPY_BREAK=FILE                 once FILE exists, the next MPI_Iprobe off the main thread fails */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_BUFFERS = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const void *seen[MOST_BUFFERS];
static pthread_t main_thread;
static atomic_int buffers, attachments, setups, inside, overlaps, off_main, broken;

static void note(const void *buffer) {
    pthread_mutex_lock(&lock);
    int i = 0;
    while (i < buffers && seen[i] != buffer) i++;
    if (i == buffers && i < MOST_BUFFERS) seen[buffers++] = buffer;
    pthread_mutex_unlock(&lock);
}

static void enter(void) {
    overlaps += inside++ > 0;
    off_main += !pthread_equal(pthread_self(), main_thread);
}

static int leave(int code) {
    inside--;
    return code;
}

#define WATCHED(call) (enter(), leave(call))

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    main_thread = pthread_self();
    if (getenv("SPY_SERIALIZED")) required = MPI_THREAD_SERIALIZED;
    if (getenv("SPY_FUNNELED")) required = MPI_THREAD_FUNNELED;
    return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize(void) {
    printf("spy: buffers %d attachments %d setups %d overlaps %d off_main %d\n", buffers, attachments, setups, overlaps,
           off_main);
    fflush(stdout);
    return PMPI_Finalize();
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    note(buffer);
    return WATCHED(PMPI_Isend(buffer, count, type, to, tag, comm, request));
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    note(buffer);
    return WATCHED(PMPI_Irecv(buffer, count, type, from, tag, comm, request));
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
    return WATCHED(PMPI_Test(request, done, status));
}

int MPI_Iprobe(int from, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
    const char *trigger = getenv("SPY_BREAK");
    if (trigger && !pthread_equal(pthread_self(), main_thread) && access(trigger, F_OK) == 0 && !broken++)
        return MPI_ERR_OTHER;
    return WATCHED(PMPI_Iprobe(from, tag, comm, found, status));
}

int MPI_Win_attach(MPI_Win window, void *base, MPI_Aint size) {
    attachments++;
    return WATCHED(PMPI_Win_attach(window, base, size));
}

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *window) {
    setups++;
    return PMPI_Win_create_dynamic(info, comm, window);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) {
    setups++;
    return PMPI_Comm_dup(comm, copy);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *part) {
    setups++;
    return PMPI_Comm_split(comm, color, key, part);
}
