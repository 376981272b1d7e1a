#include "proto/tree/backlog.h"

#include "common/base/text.h"
#include "proto/tree/path.h"

#include <errno.h>
#include <fcntl.h>

int backlog_add(struct backlog *backlog, struct draft *draft, const char *path, uint64_t content_bytes) {
    int dir_fd = fcntl(draft->dir_fd, F_DUPFD_CLOEXEC, 0);
    if (dir_fd < 0) return -1;
    struct backlog_entry *entry = &backlog->entries[backlog->count++];
    *entry = (struct backlog_entry){ *draft, mem_strdup(path) };
    entry->draft.dir_fd = dir_fd;
    *draft = (struct draft){ .fd = -1 };
    backlog->content_bytes += content_bytes;
    return backlog->count == BACKLOG_FILES_MAX || backlog->content_bytes >= BACKLOG_BYTES_MAX;
}

const struct draft *backlog_find(const struct backlog *backlog, const char *path) {
    for (size_t i = backlog->count; i-- > 0;)
        if (text_equal(backlog->entries[i].path, path)) return &backlog->entries[i].draft;
    return NULL;
}

int backlog_clear(struct backlog *backlog, struct flush *flush, char **ret_path) {
    int cause = 0;
    for (size_t i = 0; i < backlog->count; i++) {
        struct backlog_entry *entry = &backlog->entries[i];
        if (!cause && ((i == 0 && flush_commit(flush) < 0) ||
                       draft_publish(&entry->draft, tree_path_name(entry->path), false) < 0)) {
            cause = errno;
            *ret_path = take_ptr(&entry->path);
        }
        draft_discard(&entry->draft);
        drop_fd(&entry->draft.dir_fd);
        free(entry->path);
    }
    backlog->count = 0;
    backlog->content_bytes = 0;
    errno = cause;
    return cause ? -1 : 0;
}
