#include "nodelet/calls/audit.h"

#include "common/base/text.h"
#include "nodelet/ending/ending.h"
#include "proto/tree/path.h"

static int refuse(struct err *err, const char *what) {
    return err_set(err, ERR_INTERNAL, 0, "the container's init %s, so the outcome is unknown; try again", what);
}

static int audit_exit(const Exited *exited, bool detached, struct err *err) {
    struct ending ending;
    /* We read the counters ourselves for a command that we wait for, so there init can know only of time. */
    if (ending_parse(exited, &ending) && (detached || !ending.reason || ending.reason == ERR_DEADLINE_EXCEEDED ||
                                          ending.reason == ERR_CPU_TIME_EXCEEDED))
        return 0;
    return refuse(err, "reported an impossible exit");
}

static int audit_event(struct audit *audit, const ExecEvent *event, struct err *err) {
    bool starts = event->event_case == EXEC_EVENT(STARTED), ends = event->event_case == EXEC_EVENT(EXITED);
    if (event->event_case == EXEC_EVENT(_NOT_SET)) return refuse(err, "sent an empty event");
    if (starts != (audit->stage == AUDIT_NOTHING)) return refuse(err, "sent events out of order");
    if (ends && audit_exit(event->exited, false, err) < 0) return -1;
    audit->stage = ends ? AUDIT_COMPLETE : AUDIT_BEGUN;
    return 0;
}

static int audit_read_event(struct audit *audit, const ReadEvent *event, struct err *err) {
    if (event->event_case == READ_EVENT(_NOT_SET)) return refuse(err, "sent an empty event");
    if (event->event_case == READ_EVENT(EXITED)) {
        audit->stage = AUDIT_COMPLETE;
        return audit_exit(event->exited, true, err);
    }
    bool is_stderr = event->event_case == READ_EVENT(STDERR);
    const Bothy__V1__OutputPart *part = is_stderr ? event->stderr : event->stdout;
    uint64_t *next = &audit->next_offsets[is_stderr], end = part->offset_bytes + part->content.len;
    if (part->offset_bytes < *next || part->offset_bytes - *next != part->dropped_bytes || end <= *next)
        return refuse(err, "sent output that was not asked for");
    *next = end;
    return 0;
}

static int audit_page(const Bothy__V1__ProcessServiceListResponse *page, struct err *err) {
    for (size_t i = 0; i < page->n_processes; i++)
        if (page->processes[i]->exited && audit_exit(page->processes[i]->exited, true, err) < 0) return -1;
    return 0;
}

static bool is_beneath(const char *root, const char *path, struct err *err) {
    const char *rest = tree_path_beneath(root, path);
    scoped(drop_mem) char *clean = rest && rest[0] ? tree_path_clean(rest, true, err) : NULL;
    scoped(drop_mem) char *expected = clean ? tree_path_join(root, clean) : NULL;
    return expected && text_equal(path, expected);
}

static int audit_file(struct audit *audit, const File *file, struct err *err) {
    bool asked_for = audit->stage == AUDIT_NOTHING ? text_equal(file->path, audit->root)
                                                   : audit->inside_file || is_beneath(audit->root, file->path, err);
    if (!asked_for) return refuse(err, "sent a file that was not asked for");
    audit->stage = AUDIT_BEGUN;
    audit->inside_file = file->more;
    return 0;
}

int audit_response(struct audit *audit, const void *response, struct err *err) {
    if (audit->stage == AUDIT_COMPLETE) return refuse(err, "went on after its last answer");
    if (audit->method == METHOD_PROCESS_EXEC) return audit_event(audit, response, err);
    if (audit->method == METHOD_PROCESS_READ) return audit_read_event(audit, response, err);
    if (audit->method != METHOD_FILE_DOWNLOAD) {
        audit->stage = AUDIT_COMPLETE;
        return audit->method == METHOD_PROCESS_LIST ? audit_page(response, err) : 0;
    }
    const DownloadResponse *download = response;
    for (size_t i = 0; i < download->n_files; i++)
        if (audit_file(audit, download->files[i], err) < 0) return -1;
    return 0;
}

int audit_end(const struct audit *audit, struct err *err) {
    if (audit->method == METHOD_PROCESS_READ && !audit->follows) return 0;
    bool whole = audit->method == METHOD_FILE_DOWNLOAD ? audit->stage == AUDIT_BEGUN && !audit->inside_file
                                                       : audit->stage == AUDIT_COMPLETE;
    return whole ? 0 : refuse(err, "stopped before its last answer");
}
