#include "common/base/mem.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *or_abort(void *ptr) {
    if (ptr) return ptr;
    (void)fputs("bothy: out of memory\n", stderr);
    abort();
}

void *mem_alloc(size_t count, size_t size) { return or_abort(calloc(count ? count : 1, size ? size : 1)); }

void *mem_resize(void *ptr, size_t count, size_t size) {
    return or_abort(reallocarray(ptr, count ? count : 1, size ? size : 1));
}

void *mem_copy(const void *ptr, size_t len) {
    char *copy = or_abort(malloc(len + 1));
    if (len) memcpy(copy, ptr, len);
    copy[len] = '\0';
    return copy;
}

char *mem_strdup(const char *text) { return mem_copy(text, strlen(text)); }

char *mem_printf(const char *fmt, ...) {
    char *text = NULL;
    va_list args;
    va_start(args, fmt);
    int len = vasprintf(&text, fmt, args);
    va_end(args);
    return or_abort(len < 0 ? NULL : text);
}

void drop_mem(void *variable) {
    void *ptr;
    memcpy(&ptr, variable, sizeof ptr);
    free(ptr);
}

void drop_fd(int *fd) {
    if (*fd < 0) return;
    int saved = errno;
    (void)close(take_fd(fd));
    errno = saved;
}

void mem_keep_freed(size_t bytes) {
    (void)mallopt(M_MMAP_THRESHOLD, (int)(bytes / 4));
    (void)mallopt(M_TRIM_THRESHOLD, (int)bytes);
}
