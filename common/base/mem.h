/* Memory, and scopes that release what they acquire.
 * Every size is bounded before it gets here, so running out of memory is not an error to handle: these abort. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

void *mem_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* Zeroed. */
void *mem_resize(void *ptr, size_t count, size_t size) __attribute__((returns_nonnull));
void *mem_copy(const void *ptr, size_t len) __attribute__((returns_nonnull)); /* With a NUL after the len bytes. */
char *mem_strdup(const char *text) __attribute__((returns_nonnull));
char *mem_printf(const char *fmt, ...) __attribute__((returns_nonnull, format(printf, 1, 2)));
#define mem_new(type) ((type *)mem_alloc(1, sizeof(type)))

#define scoped(drop) __attribute__((cleanup(drop)))

/* For any pointer variable that free() releases. */
void drop_mem(void *variable);

/* Keeps errno, and sets *fd to -1, so it also serves to close early. */
void drop_fd(int *fd);

static inline int take_fd(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* take_ptr(&p) gives p's value and leaves NULL behind. */
#define take_ptr(variable) \
    ({ \
        __auto_type where_ = (variable); \
        __auto_type taken_ = *where_; \
        *where_ = NULL; \
        taken_; \
    })

/* For a program's start: lets malloc keep that much of what is freed. Otherwise it gives a stream's buffers back to the
 * kernel after each part, and faults them in again for the next. */
void mem_keep_freed(size_t bytes);
