/* Preloaded, it makes the calls below SLOW_MOUNT_PATH as slow as those of a network mount. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTORS 4096
#define NAMES_IN_A_REPLY 100
#define REAL(name) static typeof(name) *real; if (!real) real = dlsym(RTLD_NEXT, #name)

static char is_mounted[DESCRIPTORS];

static int wait_if(int is_slow) {
    int saved = errno;
    if (is_slow) {
        usleep(atoi(getenv("SLOW_MOUNT_MICROSECONDS")));
        while (!access(getenv("SLOW_MOUNT_HANGS"), F_OK)) usleep(10000);
    }
    errno = saved;
    return is_slow;
}

static int by_path(const char *path) {
    const char *mount = getenv("SLOW_MOUNT_PATH");
    return wait_if(!strncmp(path, mount, strlen(mount)));
}

static int by_descriptor(int fd) { return wait_if(fd >= 0 && fd < DESCRIPTORS && is_mounted[fd]); }

static int note(int fd, int is_slow) {
    if (fd >= 0 && fd < DESCRIPTORS) is_mounted[fd] = is_slow;
    return fd;
}

#define DELAYED(type, name, wait, parameters, arguments) \
    type name parameters { REAL(name); wait; return real arguments; }

DELAYED(int, stat64, by_path(path), (const char *path, struct stat64 *to), (path, to))
DELAYED(int, lstat64, by_path(path), (const char *path, struct stat64 *to), (path, to))
DELAYED(int, fstat64, by_descriptor(fd), (int fd, struct stat64 *to), (fd, to))
DELAYED(ssize_t, pread64, by_descriptor(fd), (int fd, void *to, size_t size, off64_t at), (fd, to, size, at))
DELAYED(int, rename, by_path(path), (const char *path, const char *to), (path, to))
DELAYED(int, link, by_path(path), (const char *path, const char *to), (path, to))
DELAYED(int, unlink, by_path(path), (const char *path), (path))
DELAYED(int, mkdir, by_path(path), (const char *path, mode_t mode), (path, mode))
DELAYED(int, close, (by_descriptor(fd), note(fd, 0)), (int fd), (fd))
DELAYED(int, closedir, note(dirfd(folder), 0), (DIR *folder), (folder))

int open64(const char *path, int flags, ...) {
    REAL(open64);
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int is_slow = by_path(path);
    return note(real(path, flags, mode), is_slow);
}

DIR *opendir(const char *path) {
    REAL(opendir);
    int is_slow = by_path(path);
    DIR *folder = real(path);
    if (folder) note(dirfd(folder), is_slow);
    return folder;
}

struct dirent64 *readdir64(DIR *folder) {
    REAL(readdir64);
    static __thread unsigned names;
    if (names++ % NAMES_IN_A_REPLY == 0) by_descriptor(dirfd(folder));
    return real(folder);
}
