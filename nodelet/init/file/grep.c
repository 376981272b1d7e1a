#include "nodelet/init/file/grep.h"

#include "proto/tree/path.h"

#include <errno.h>
#include <regex.h>
#include <sys/param.h>

#define SPECIAL ".[]()*+?{}|^$\\"

struct grep {
    char *plain; /* The pattern, if memmem can find it; otherwise NULL, and `regex` is compiled. */
    regex_t regex;
    uint8_t window[GREP_WINDOW_BYTES + 1];
};

struct scan {
    struct grep *grep;
    int fd;
    uint64_t size_bytes;
    const char *path;
    const struct grep_calls *calls;
    uint64_t window_offset; /* In the file. */
    size_t len;             /* Of the window. */
    bool known_text;        /* The whole file has been seen to hold no NUL. */

    struct grep_line line;
    bool continued, reported; /* The line began in an earlier window; and matched there. */
    uint8_t beginning[GREP_SHOWN_BYTES_MAX];
};

/* What the steps return beside 0 and -1. */
enum { STOPPED = 1, BINARY };

static char *escape(const char *text) {
    char *escaped = mem_alloc(2 * strlen(text) + 1, 1);
    for (char *out = escaped; *text; *out++ = *text++)
        if (strchr(SPECIAL, *text)) *out++ = '\\';
    return escaped;
}

struct grep *grep_new(const char *pattern, bool literal, bool ignore_case, struct err *err) {
    if (strlen(pattern) > GREP_PATTERN_BYTES_MAX) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "`pattern` is over %zu bytes; shorten it", GREP_PATTERN_BYTES_MAX);
        return NULL;
    }
    scoped(drop_mem) struct grep *grep = mem_new(struct grep);
    if (!ignore_case && (literal || !strpbrk(pattern, SPECIAL))) {
        grep->plain = mem_strdup(pattern);
        return take_ptr(&grep);
    }
    scoped(drop_mem) char *escaped = literal ? escape(pattern) : NULL;
    int rc =
        regcomp(&grep->regex, literal ? escaped : pattern, REG_EXTENDED | REG_NOSUB | (ignore_case ? REG_ICASE : 0));
    if (rc == 0) return take_ptr(&grep);
    char cause[128];
    (void)regerror(rc, &grep->regex, cause, sizeof cause);
    err_set(err, ERR_INVALID_ARGUMENT, 0,
            "`pattern` is no usable POSIX extended regular expression: %s; for plain text, set `literal`", cause);
    return NULL;
}

void drop_grep(struct grep **grep) {
    if (*grep && !(*grep)->plain) regfree(&(*grep)->regex);
    if (*grep) free((*grep)->plain);
    free(take_ptr(grep));
}

/* 1, 0, or -1 for lack of memory, which glibc reports as no match. The text lies in the window, and the byte after it
 * is borrowed for a NUL. */
static int match(const struct grep *grep, uint8_t *text, size_t len, int flags) {
    if (grep->plain) return memmem(text, len, grep->plain, strlen(grep->plain)) != NULL;
    uint8_t after = text[len];
    text[len] = '\0';
    errno = 0;
    int rc = regexec(&grep->regex, (const char *)text, 0, NULL, flags);
    text[len] = after;
    return rc == 0 ? 1 : errno == ENOMEM ? -1 : 0;
}

/* As many bytes as there are, up to `len`. */
static int read_at(const struct scan *scan, uint64_t offset, uint8_t *room, size_t len, size_t *ret_len,
                   struct err *err) {
    int rc = scan->calls->tick(scan->calls->ctx, err);
    if (rc != 0) return rc < 0 ? -1 : STOPPED;
    len = MIN(len, scan->size_bytes - offset);
    size_t done = 0;
    for (ssize_t n = 1; n > 0 && done < len; done += (size_t)n)
        if ((n = TEMP_FAILURE_RETRY(pread(scan->fd, room + done, len - done, (off_t)(offset + done)))) < 0)
            return tree_path_fail(err, errno, "read", scan->path);
    *ret_len = done;
    return memchr(room, '\0', done) ? BINARY : 0;
}

/* Only a file with a match is read twice, and only if it is larger than the window. */
static int look_ahead(struct scan *scan, struct err *err) {
    uint8_t room[64 * KIB];
    size_t len = sizeof room;
    for (uint64_t at = scan->window_offset + scan->len; !scan->known_text; at += len) {
        int rc = read_at(scan, at, room, sizeof room, &len, err);
        if (rc != 0) return rc;
        scan->known_text = len < sizeof room;
    }
    return 0;
}

/* A line, or as much of one as the window holds. */
static int try_line(struct scan *scan, uint8_t *text, size_t len, bool ends, struct err *err) {
    if (!scan->continued) {
        scan->line.number++;
        scan->line.offset_bytes = scan->window_offset + (uint64_t)(text - scan->grep->window);
        scan->line.shown = slice_of(text, MIN(len, GREP_SHOWN_BYTES_MAX));
        if (!ends) scan->line.shown.ptr = memcpy(scan->beginning, text, GREP_SHOWN_BYTES_MAX);
        scan->reported = false;
    }
    int flags = (scan->continued ? REG_NOTBOL : 0) | (ends ? 0 : REG_NOTEOL);
    scan->continued = !ends;
    int rc = scan->reported ? 0 : match(scan->grep, text, len, flags);
    if (rc < 0)
        return err_set(err, ERR_TOO_BIG, 0, "matching `pattern` in %.300s takes too much memory; simplify it",
                       scan->path);
    if (rc == 0) return 0;
    scan->reported = true;
    if ((rc = look_ahead(scan, err)) != 0) return rc;
    rc = scan->calls->found(scan->calls->ctx, &scan->line, err);
    return rc > 0 ? STOPPED : rc;
}

/* Leaves at the front of the window what must be seen again with the bytes that follow. */
static int try_window(struct scan *scan, bool last, struct err *err) {
    uint8_t *window = scan->grep->window, *at = window, *end = window + scan->len;
    int rc = 0;
    for (uint8_t *feed; rc == 0 && (feed = memchr(at, '\n', (size_t)(end - at))); at = feed + 1)
        rc = try_line(scan, at, (size_t)(feed - at) - (feed > at && feed[-1] == '\r'), true, err);
    if (rc == 0 && at < end && (last || at == window)) {
        rc = try_line(scan, at, (size_t)(end - at), last, err);
        at = last ? end : end - GREP_OVERLAP_BYTES;
    }
    scan->window_offset += (uint64_t)(at - window);
    scan->len = (size_t)(end - at);
    memmove(window, at, scan->len);
    return rc;
}

int grep_file(struct grep *grep, int fd, uint64_t size_bytes, const char *path, const struct grep_calls *calls,
              struct err *err) {
    struct scan scan = { .grep = grep, .fd = fd, .size_bytes = size_bytes, .path = path, .calls = calls };
    int rc = 0;
    for (bool last = false; rc == 0 && !last;) {
        size_t room = GREP_WINDOW_BYTES - scan.len, len;
        if ((rc = read_at(&scan, scan.window_offset + scan.len, grep->window + scan.len, room, &len, err)) != 0) break;
        scan.len += len;
        last = len < room;
        scan.known_text |= last;
        rc = try_window(&scan, last, err);
    }
    return rc == BINARY ? 0 : rc;
}
