#include "proto/wire/name.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <ctype.h>

int name_check_with_marks(const char *what, const char *name, const char *marks, struct err *err) {
    size_t len = 0;
    while (isalnum((unsigned char)name[len]) || (len && name[len] && strchr(marks, name[len]))) len++;
    if (len && len <= NAME_CHARS_MAX && !name[len]) return 0;
    return err_set(
        err, ERR_INVALID_ARGUMENT, 0,
        "\"%.80s\" cannot be %s; use 1 to %d letters, digits and the marks %s, starting with a letter or digit", name,
        what, NAME_CHARS_MAX, marks);
}

int name_check(const char *what, const char *name, struct err *err) {
    return name_check_with_marks(what, name, "._-", err);
}

int name_check_text(const char *what, const char *text, struct err *err) {
    scoped(drop_mem) char *printable = mem_strdup(text);
    text_make_printable(printable);
    if (strlen(text) <= TEXT_BYTES_MAX && text_equal(text, printable)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s must be at most %d bytes, with no control characters", what,
                   TEXT_BYTES_MAX);
}

int name_check_labels(struct message_pair *const *labels, size_t count, struct err *err) {
    if (count > LABELS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%zu labels are too many; use at most %d", count, LABELS_MAX);
    for (size_t i = 0; i < count; i++)
        if (name_check("a label's key", labels[i]->key, err) < 0 ||
            name_check_text("a label's value", labels[i]->value, err) < 0)
            return -1;
    return 0;
}
