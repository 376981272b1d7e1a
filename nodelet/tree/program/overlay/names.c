#include "nodelet/tree/program/overlay/names.h"

#include "common/base/text.h"

#include <dirent.h>

static int compare(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static size_t batch_max(const struct names *names) { return names->batch_max ?: NAMES_BATCH_MAX; }

/* Sorts the batch, and drops repeats and the names that must wait for the next. */
static void settle(struct names *names) {
    if (names->count > 1) qsort(names->batch, names->count, sizeof *names->batch, compare);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++) {
        char *name = names->batch[i];
        bool repeat = kept > 0 && text_equal(name, names->batch[kept - 1]);
        if (!repeat && kept == batch_max(names)) names->complete = false;
        if (repeat || kept == batch_max(names))
            free(name);
        else
            names->batch[kept++] = name;
    }
    names->count = kept;
}

static void consider(struct names *names, const char *name) {
    if (text_equal(name, ".") || text_equal(name, "..")) return;
    /* What settle kept stays in order at the front, and its last is the furthest that this batch can reach. */
    if (!names->complete && strcmp(name, names->batch[batch_max(names) - 1]) > 0) return;
    if (names->count == names->capacity) {
        names->capacity = 2 * names->capacity + 16;
        names->batch = mem_resize(names->batch, names->capacity, sizeof *names->batch);
    }
    names->batch[names->count++] = mem_strdup(name);
    if (names->count > batch_max(names) + batch_max(names) / 2) settle(names);
}

static int read_directory(struct names *names, int fd, const char *after) {
    static _Alignas(struct dirent64) char entries[32 * KIB];
    if (lseek(fd, 0, SEEK_SET) < 0) return -1;
    ssize_t size;
    while ((size = getdents64(fd, entries, sizeof entries)) > 0)
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            if (strcmp(entry->d_name, after) > 0) consider(names, entry->d_name);
            at += entry->d_reclen;
        }
    return (int)size;
}

static void empty(struct names *names) {
    while (names->count > 0) free(names->batch[--names->count]);
    names->next = 0;
}

int names_next(struct names *names, const char **ret_name) {
    if (names->next == names->count && !names->complete) {
        scoped(drop_mem) char *after = mem_strdup(names->count > 0 ? names->batch[names->count - 1] : "");
        empty(names);
        names->complete = true;
        for (size_t i = 0; i < names->fd_count; i++)
            if (read_directory(names, names->fds[i], after) < 0) return -1;
        settle(names);
    }
    if (names->next == names->count) return 0;
    *ret_name = names->batch[names->next++];
    return 1;
}

void names_free(struct names *names) {
    empty(names);
    free(names->batch);
}
