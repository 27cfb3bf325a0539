/* Preloaded into a rank, this stands between DASH and MPI through the profiling interface. It counts what MPI is
 * given, and can play a worse MPI:
 *   SPY_SERIALIZED, SPY_FUNNELED   provide no more than this thread level
 *   SPY_BREAK=FILE                 once FILE exists, the next MPI_Iprobe off the main thread fails
 *   SPY_PEEK=forbid|dawdle         reading another process's memory is not permitted, or starts a second late
 *   SPY_REGIONS                    print the size of each region that is attached to a window
 *   SPY_CALL=NAME, SPY_DOES=WHAT   that closing call does this in place of its work, on rank SPY_RANK or else on all:
 *                                  hang, crash, fail, dawdle (for 3 s, then work) or linger (work, then take 3 s more).
 *                                  NAME may be `hook`, for one on MPI_COMM_SELF, or `ucp_worker_destroy`, within
 *                                  MPICH's MPI_Finalize */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_BUFFERS = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const void *seen[MOST_BUFFERS];
static pthread_t main_thread;
static int rank;
static MPI_Comm duplicate;
static atomic_int buffers, attachments, setups, inside, overlaps, off_main, broken, peeks;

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

static int is_set(const char *name, const char *value) {
    return getenv(name) && strcmp(getenv(name), value) == 0;
}

static int does(const char *call, const char *what) {
    const char *chosen = getenv("SPY_RANK");
    return is_set("SPY_CALL", call) && is_set("SPY_DOES", what) && (!chosen || atoi(chosen) == rank);
}

/* A signal does not cut it short. */
static void take_3_seconds(void) {
    struct timespec left = {3, 0};
    while (nanosleep(&left, &left)) continue;
}

/* Returns whether the call is to fail. */
static int misbehave(const char *call) {
    while (does(call, "hang")) pause();
    if (does(call, "crash")) *(volatile int *)NULL = 0;
    if (does(call, "dawdle")) take_3_seconds();
    return does(call, "fail");
}

static int linger(const char *call, int code) {
    if (does(call, "linger")) take_3_seconds(), printf("rank %d has lingered\n", rank), fflush(stdout);
    return code;
}

#define CLOSING(name, ...) (misbehave(#name) ? MPI_ERR_OTHER : linger(#name, P##name(__VA_ARGS__)))

/* Where tracing tools write their files. */
static int hook(MPI_Comm comm, int key, void *value, void *state) {
    misbehave("hook");
    const char *which = pthread_equal(pthread_self(), main_thread) ? "the first" : "another";
    printf("the hook of rank %d ended on %s thread\n", rank, which);
    fflush(stdout);
    return MPI_SUCCESS;
}

static void exit_handler(void) {
    printf("the exit handler of rank %d ran\n", rank);
}

void ucp_worker_destroy(void *worker) {
    void (*destroy)(void *) = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucp_worker_destroy");
    misbehave("ucp_worker_destroy");
    destroy(worker);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    main_thread = pthread_self();
    if (getenv("SPY_SERIALIZED")) required = MPI_THREAD_SERIALIZED;
    if (getenv("SPY_FUNNELED")) required = MPI_THREAD_FUNNELED;
    int code = PMPI_Init_thread(argc, argv, required, provided);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (is_set("SPY_CALL", "ucp_worker_destroy")) atexit(exit_handler);
    if (is_set("SPY_CALL", "hook")) {
        int key;
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, hook, &key, NULL);
        PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    }
    return code;
}

int MPI_Finalize(void) {
    if (getenv("SPY_FUNNELED")) off_main += !pthread_equal(pthread_self(), main_thread);
    printf("spy: buffers %d attachments %d setups %d overlaps %d off_main %d peeks %d\n", buffers, attachments, setups,
           overlaps, off_main, peeks);
    fflush(stdout);
    return CLOSING(MPI_Finalize);
}

int MPI_Abort(MPI_Comm comm, int code) {
    return CLOSING(MPI_Abort, comm, code);
}

int MPI_Comm_free(MPI_Comm *comm) {
    /* Start-up frees a communicator too. */
    return *comm == duplicate ? CLOSING(MPI_Comm_free, comm) : PMPI_Comm_free(comm);
}

int MPI_Win_free(MPI_Win *window) {
    return CLOSING(MPI_Win_free, window);
}

int MPI_Iallreduce(const void *mine, void *all, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                   MPI_Request *request) {
    return CLOSING(MPI_Iallreduce, mine, all, count, type, op, comm, request);
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
    note(buffer);
    return WATCHED(PMPI_Isend(buffer, count, type, to, tag, comm, request));
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    note(buffer);
    return WATCHED(PMPI_Irecv(buffer, count, type, from, tag, comm, request));
}

int MPI_Imrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *request) {
    note(buffer);
    return WATCHED(PMPI_Imrecv(buffer, count, type, message, request));
}

int MPI_Test(MPI_Request *request, int *done, MPI_Status *status) {
    return WATCHED(PMPI_Test(request, done, status));
}

int MPI_Testsome(int len, MPI_Request requests[], int *count, int places[], MPI_Status statuses[]) {
    return WATCHED(PMPI_Testsome(len, requests, count, places, statuses));
}

int MPI_Iprobe(int from, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
    const char *trigger = getenv("SPY_BREAK");
    if (trigger && !pthread_equal(pthread_self(), main_thread) && access(trigger, F_OK) == 0 && !broken++)
        return MPI_ERR_OTHER;
    return WATCHED(PMPI_Iprobe(from, tag, comm, found, status));
}

int MPI_Win_attach(MPI_Win window, void *base, MPI_Aint size) {
    attachments++;
    if (getenv("SPY_REGIONS")) printf("attached %ld\n", (long)size), fflush(stdout);
    return WATCHED(PMPI_Win_attach(window, base, size));
}

int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *window) {
    setups++;
    return PMPI_Win_create_dynamic(info, comm, window);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) {
    setups++;
    int code = PMPI_Comm_dup(comm, copy);
    duplicate = *copy;
    return code;
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *part) {
    setups++;
    return PMPI_Comm_split(comm, color, key, part);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long locals, const struct iovec *remote,
                         unsigned long remotes, unsigned long flags) {
    /* Some MPIs try the call on a word as they start. */
    if (local->iov_len > 4096) {
        peeks++;
        if (is_set("SPY_PEEK", "forbid")) return errno = EPERM, -1;
        if (is_set("SPY_PEEK", "dawdle")) sleep(1);
    }
    return syscall(SYS_process_vm_readv, pid, local, locals, remote, remotes, flags);
}
