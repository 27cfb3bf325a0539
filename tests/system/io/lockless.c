// Preloaded into a rank, it poses as Lustre mounted with `noflock`, and logs each write as HOST START END FILE to LOG.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int flock(int fd, int operation) {
    errno = ENOSYS;
    return -1;
}

ssize_t pwrite64(int fd, const void *bytes, size_t len, off64_t at) {
    char host[256] = "", link[64], file[2048] = "";
    gethostname(host, sizeof host - 1);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, file, sizeof file - 1) > 0) {
        int log = open(LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        dprintf(log, "%s %lld %lld %s\n", host, (long long)at, (long long)(at + len), file);
        close(log);
    }
    return syscall(SYS_pwrite64, fd, bytes, len, at);
}
