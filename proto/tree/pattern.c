#include "proto/tree/pattern.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/tree/path.h"

#include <fnmatch.h>
#include <limits.h>

int patterns_add(struct patterns *patterns, const char *text, struct err *err) {
    if (patterns->count >= PATTERNS_MAX || strlen(text) > PATTERN_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0, "there are at most %d patterns, of %d bytes each", PATTERNS_MAX,
                       PATTERN_BYTES_MAX);
    bool negates = *text == '!';
    text += negates;
    text += strspn(text, " \t/");
    /* As Docker reads it, "**.log" goes down any number of directories too. */
    bool is_deep = text_after(text, "**") && text[2] && text[2] != '/';
    scoped(drop_mem) char *spelled = mem_printf("%s%s", is_deep ? "**/" : "", text + is_deep);
    char *clean = tree_path_clean(spelled, false, err);
    if (!clean) return -1;
    patterns->items = mem_resize(patterns->items, patterns->count + 1, sizeof *patterns->items);
    patterns->items[patterns->count++] = (struct pattern){ clean, negates };
    return 0;
}

int patterns_read(struct patterns *patterns, const char *name, struct slice text, struct err *err) {
    size_t skipped = text_mark_len(text), number = 0;
    scoped(drop_mem) char *copy = mem_copy(text.len ? text.ptr + skipped : (const uint8_t *)"", text.len - skipped);
    if (strlen(copy) != text.len - skipped)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s:1: it is not text in UTF-8; save it so", name);
    for (char *rest = copy, *line; (line = strsep(&rest, strchr(rest ?: "", '\n') ? "\n" : "\r"));) {
        number++;
        if (*line == '#') continue;
        line += strspn(line, " \t");
        for (char *end = line + strlen(line); end > line && strchr(" \t\r", end[-1]);) *--end = '\0';
        /* Docker takes the root to match nothing. */
        if (line[strspn(line, "!./")] && patterns_add(patterns, line, err) < 0)
            return err_wrap(err, "%s:%zu", name, number);
    }
    return 0;
}

void patterns_free(struct patterns *patterns) {
    while (patterns->count) free(patterns->items[--patterns->count].text);
    free(take_ptr(&patterns->items));
}

static const char *next_name(const char *path) {
    path = strchrnul(path, '/');
    return path + (*path == '/');
}

static bool is_any_depth(const char *pattern) {
    return text_after(pattern, "**") && (!pattern[2] || pattern[2] == '/');
}

static bool first_names_match(const char *pattern, const char *path) {
    char wanted[PATTERN_BYTES_MAX + 4], name[NAME_MAX + 1];
    size_t wanted_len = strcspn(pattern, "/"), len = strcspn(path, "/");
    if (wanted_len >= sizeof wanted || len >= sizeof name) return false;
    text_copy_into(wanted, wanted_len + 1, pattern);
    text_copy_into(name, len + 1, path);
    return fnmatch(wanted, name, 0) == 0;
}

/* Only the last ** is ever gone back to, so the time is at most the product of the two depths. */
bool pattern_covers(const char *pattern, const char *path) {
    const char *after_any = NULL, *resume = NULL;
    while (*pattern) {
        if (!*path) return false;
        if (is_any_depth(pattern)) {
            after_any = pattern = next_name(pattern);
            resume = path;
        } else if (first_names_match(pattern, path)) {
            pattern = next_name(pattern);
            path = next_name(path);
        } else if (resume) {
            pattern = after_any;
            path = resume = next_name(resume);
        } else {
            return false;
        }
    }
    return true;
}

bool patterns_cover(const struct patterns *patterns, const char *path) {
    for (size_t i = patterns->count; i-- > 0;)
        if (pattern_covers(patterns->items[i].text, path)) return !patterns->items[i].negates;
    return false;
}

static bool may_match_beneath(const char *pattern, const char *directory) {
    for (; *pattern && *directory && !is_any_depth(pattern);
         pattern = next_name(pattern), directory = next_name(directory))
        if (!first_names_match(pattern, directory)) return false;
    return true;
}

bool patterns_cover_all_of(const struct patterns *patterns, const char *directory) {
    for (size_t i = patterns->count; i-- > 0;) {
        const struct pattern *pattern = &patterns->items[i];
        if (pattern->negates ? may_match_beneath(pattern->text, directory) : pattern_covers(pattern->text, directory))
            return !pattern->negates;
    }
    return false;
}
