// Preloaded into a job, it holds one thread back just before a call that changes a file, as a suspension could.
// It counts such calls while the file TEST_LEASE exists. Before call number TEST_PAUSE_AT it prints "paused", and waits
// until the file TEST_RESUME exists.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

static void count_a_call(void) {
    static atomic_int calls;
    if (access(getenv("TEST_LEASE"), F_OK) == 0 && calls++ == atoi(getenv("TEST_PAUSE_AT"))) {
        syscall(SYS_write, STDOUT_FILENO, "paused\n", 7);
        while (access(getenv("TEST_RESUME"), F_OK) != 0) {
            usleep(1000);
        }
    }
}

#define COUNTED(result, name, parameters, ...)                              \
    result name parameters {                                                \
        count_a_call();                                                     \
        return ((result(*) parameters)dlsym(RTLD_NEXT, #name))(__VA_ARGS__); \
    }

COUNTED(ssize_t, write, (int fd, const void *bytes, size_t len), fd, bytes, len)
COUNTED(ssize_t, pwrite64, (int fd, const void *bytes, size_t len, off64_t at), fd, bytes, len, at)
COUNTED(int, ftruncate64, (int fd, off64_t len), fd, len)
COUNTED(int, fallocate, (int fd, int mode, off_t at, off_t len), fd, mode, at, len)
COUNTED(int, mkdir, (const char *path, mode_t mode), path, mode)
COUNTED(int, rename, (const char *from, const char *to), from, to)
COUNTED(int, unlink, (const char *path), path)
