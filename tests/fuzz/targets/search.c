/* What Search and List make of a client's words and a file's bytes.
 * Input: a line that is tried as a glob, as plain text to find and as a page token; a line that is a path; a file. */
#include "common/base/fs.h"
#include "nodelet/init/file/globs.h"
#include "nodelet/init/file/grep.h"
#include "nodelet/init/file/page.h"
#include "tests/fuzz/support/fuzz.h"

#include <sys/mman.h>

static void try_glob(char *pattern, const char *path) {
    scoped(globs_free) struct globs globs = globs_parse(&pattern, 1, false);
    if (*path && globs_match(&globs, path, false)) require(globs_match(&globs, path, true));
}

static void try_token(const char *token) {
    scoped(file_page_free) struct file_page page = { 0 };
    struct err err;
    if (!succeeded(file_page_begin(&page, 1, token, &err), &err)) return;
    scoped(drop_mem) char *again = file_page_token(page.after);
    require(text_equal(again, token));
}

struct findings {
    struct slice content;
    uint64_t last_number, count;
};

static int check_line(void *ctx, const struct grep_line *line, struct err *err) {
    struct findings *findings = ctx;
    require(line->number > findings->last_number && line->offset_bytes + line->shown.len <= findings->content.len);
    const uint8_t *start = findings->content.ptr + line->offset_bytes;
    require(line->offset_bytes == 0 || start[-1] == '\n');
    require(slice_equal(line->shown, slice_of(start, line->shown.len)) && !memchr(start, '\n', line->shown.len));
    findings->last_number = line->number;
    findings->count++;
    return 0;
}

static int go_on(void *ctx, struct err *err) { return 0; }

static uint64_t count_lines(const char *text, bool ignore_case, int fd, struct slice content) {
    struct err err;
    scoped(drop_grep) struct grep *grep = grep_new(text, true, ignore_case, &err);
    struct findings findings = { content };
    require(grep &&
            grep_file(grep, fd, content.len, "f", &(struct grep_calls){ check_line, go_on, &findings }, &err) == 0);
    return findings.count;
}

void fuzz(struct slice input) {
    scoped(drop_mem) char *words = take_line(&input), *path = take_line(&input);
    if (!*words || strlen(words) > GREP_PATTERN_BYTES_MAX) return;
    try_glob(words, path);
    try_token(words);
    scoped(drop_fd) int fd = memfd_create("content", MFD_CLOEXEC);
    require(fs_write_all(fd, input) == 0);
    /* The one goes through memmem, and the other through an escaped expression. */
    require(count_lines(words, false, fd, input) <= count_lines(words, true, fd, input));
}
