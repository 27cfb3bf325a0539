/* Logs each process's writes, syncs and renames to the file LOG, as lines of `PID CALL PATH [NEW-PATH]`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static void note(const char *call, const char *path, const char *new_path) {
    int log = open(LOG, O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(log, "%d\t%s\t%s\t%s\n", getpid(), call, path, new_path);
    close(log);
}

static void note_file(const char *call, int fd) {
    char link[40], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0) note(call, path, "");
}

ssize_t pwrite64(int fd, const void *bytes, size_t len, off64_t at) {
    ssize_t (*next)(int, const void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pwrite64");
    note_file("write", fd);
    return next(fd, bytes, len, at);
}

int fsync(int fd) {
    int (*next)(int) = dlsym(RTLD_NEXT, "fsync");
    int status = next(fd);
    if (status == 0) note_file("sync", fd);
    return status;
}

int fdatasync(int fd) {
    int (*next)(int) = dlsym(RTLD_NEXT, "fdatasync");
    int status = next(fd);
    if (status == 0) note_file("sync", fd);
    return status;
}

int rename(const char *from, const char *to) {
    int (*next)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
    note("rename", from, to);
    return next(from, to);
}
