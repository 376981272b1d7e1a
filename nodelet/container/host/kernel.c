#include "nodelet/container/host/kernel.h"

#include "common/base/clock.h"
#include "common/base/mem.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>

int kernel_write(int dir_fd, const char *path, const char *text, struct err *err) {
    scoped(drop_fd) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0 && write(fd, text, strlen(text)) >= 0) return 0;
    int cause = errno;
    err_set(err, ERR_INTERNAL, cause, "cannot write \"%s\" to %s", text, path);
    errno = cause;
    return -1;
}

bool kernel_parse_counter(const char *text, const char *key, uint64_t *ret_value) {
    while (key) {
        const char *rest = text_after(text, key);
        if (rest && *rest == ' ') {
            text = rest + 1;
            break;
        }
        if (!(text = strchr(text, '\n'))) return false;
        text++;
    }
    char digits[24];
    text_copy(digits, text);
    digits[strcspn(digits, "\n")] = '\0';
    return text_parse_u64(digits, ret_value);
}

int kernel_read_counter(int fd, const char *key, uint64_t *ret_value, struct err *err) {
    char text[1024];
    ssize_t got = pread(fd, text, sizeof text - 1, 0);
    if (got < 0) return err_set(err, ERR_INTERNAL, errno, "cannot read a counter of the kernel's");
    text[got] = '\0';
    if (kernel_parse_counter(text, key, ret_value)) return 0;
    return err_set(err, ERR_INTERNAL, 0, "the kernel gave no %s in \"%s\"", key ? key : "number", text);
}

int kernel_read_counter_at(int dir_fd, const char *path, const char *key, uint64_t *ret_value, struct err *err) {
    scoped(drop_fd) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open %s", path);
    return kernel_read_counter(fd, key, ret_value, err);
}

int kernel_each_entry(int dir_fd, const char *path, kernel_visit_fn *visit, void *ctx, struct err *err) {
    struct dirent **entries;
    int count = scandirat(dir_fd, path, &entries, NULL, NULL);
    if (count < 0) return errno == ENOENT ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot list %s", path);
    int result = 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (result >= 0 && !text_equal(name, ".") && !text_equal(name, "..")) result = visit(ctx, name, err);
        free(entries[i]);
    }
    free(entries);
    return result < 0 ? -1 : 0;
}

bool kernel_await(int fd, int timeout_ms) {
    struct pollfd readable = { .fd = fd, .events = POLLIN };
    return TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) > 0;
}

bool kernel_pause_until(uint64_t deadline_ms) {
    if (clock_monotonic_ms() >= deadline_ms) return false;
    usleep(2000);
    return true;
}
