#include "nodelet/calls/audit.h"

#include "common/base/text.h"
#include "nodelet/ending/ending.h"
#include "proto/tree/path.h"

static int refuse(struct err *err, const char *what) {
    return err_set(err, ERR_INTERNAL, 0, "the container's init %s, so the outcome is unknown; try again", what);
}

/* Each checks one answer, and moves the stage on unless the method is unary. */
typedef int check_fn(struct audit *audit, const void *response, struct err *err);

static bool blames_counters(enum err_reason reason) {
    return reason == ERR_OUT_OF_MEMORY || reason == ERR_TOO_MANY_PROCESSES || reason == ERR_DISK_FULL ||
           reason == ERR_SHM_FULL;
}

/* We read the counters ourselves for a command that we wait for, so there init cannot know of them. */
static int check_exit(const Exited *exited, bool init_has_counters, struct err *err) {
    struct ending ending;
    if (exited->n_denials == 0 && exited->n_hosts == 0 && ending_parse(exited, &ending) &&
        (init_has_counters || !blames_counters(ending.reason)))
        return 0;
    return refuse(err, "reported an impossible exit");
}

static int check_exec_event(struct audit *audit, const void *response, struct err *err) {
    const ExecEvent *event = response;
    bool starts = event->event_case == EXEC_EVENT(STARTED), ends = event->event_case == EXEC_EVENT(EXITED);
    if (event->event_case == EXEC_EVENT(_NOT_SET)) return refuse(err, "sent an empty event");
    if (starts != (audit->stage == AUDIT_NOTHING)) return refuse(err, "sent events out of order");
    if (ends && check_exit(event->exited, false, err) < 0) return -1;
    audit->stage = ends ? AUDIT_COMPLETE : AUDIT_BEGUN;
    return 0;
}

static int check_process(const Bothy__V1__Process *process, struct err *err) {
    if (process->stdout_dropped_bytes > process->stdout_bytes || process->stderr_dropped_bytes > process->stderr_bytes)
        return refuse(err, "reported more output dropped than written");
    return process->exited ? check_exit(process->exited, true, err) : 0;
}

static int check_part(uint64_t *next, const Bothy__V1__OutputPart *part, struct err *err) {
    uint64_t end = part->offset_bytes + part->content.len;
    if (part->offset_bytes < *next || part->offset_bytes - *next != part->dropped_bytes || end <= *next ||
        end < part->offset_bytes)
        return refuse(err, "sent output that was not asked for");
    *next = end;
    return 0;
}

static int check_output_event(struct audit *audit, const void *response, struct err *err) {
    const OutputEvent *event = response;
    bool must_attach = audit->method == METHOD_PROCESS_ATTACH && audit->stage == AUDIT_NOTHING;
    if (must_attach != (event->event_case == OUTPUT_EVENT(ATTACHED))) return refuse(err, "sent events out of order");
    audit->stage = event->event_case == OUTPUT_EVENT(EXITED) ? AUDIT_COMPLETE : AUDIT_BEGUN;
    switch (event->event_case) {
    case OUTPUT_EVENT(ATTACHED): return check_process(event->attached, err);
    case OUTPUT_EVENT(STDOUT): return check_part(&audit->next_offsets[0], event->stdout, err);
    case OUTPUT_EVENT(STDERR): return check_part(&audit->next_offsets[1], event->stderr, err);
    case OUTPUT_EVENT(EXITED): return check_exit(event->exited, true, err);
    default: return audit->follows ? 0 : refuse(err, "sent an empty event");
    }
}

static int check_processes(struct audit *audit, const void *response, struct err *err) {
    const Bothy__V1__ProcessServiceListResponse *page = response;
    for (size_t i = 0; i < page->n_processes; i++)
        if (check_process(page->processes[i], err) < 0) return -1;
    return 0;
}

static int check_wait(struct audit *audit, const void *response, struct err *err) {
    const Bothy__V1__Process *process = ((const WaitResponse *)response)->process;
    if (audit->awaits_exit && !(process && process->exited)) return refuse(err, "answered before the command's end");
    return process ? check_process(process, err) : 0;
}

static int check_service(const Bothy__V1__Service *service, struct err *err) {
    if (!service || !service->spec) return refuse(err, "did not describe the service");
    return service->last_exited ? check_exit(service->last_exited, true, err) : 0;
}

static int check_one_service(struct audit *audit, const void *response, struct err *err) {
    return check_service(message_get_message(response, "service"), err);
}

static int check_services(struct audit *audit, const void *response, struct err *err) {
    const Bothy__V1__ServiceServiceListResponse *page = response;
    for (size_t i = 0; i < page->n_services; i++)
        if (check_service(page->services[i], err) < 0) return -1;
    return 0;
}

static int check_info(struct audit *audit, const void *response, struct err *err) {
    return message_get_message(response, "info") ? 0 : refuse(err, "did not describe the file");
}

static int check_content(struct audit *audit, const void *response, struct err *err) {
    const Bothy__V1__FileServiceReadResponse *part = response;
    if (!part->info == (audit->stage == AUDIT_NOTHING)) return refuse(err, "sent a file's parts out of order");
    audit->stage = AUDIT_BEGUN;
    audit->content_bytes += part->content.len;
    bool fits = !audit->content_bytes_max || audit->content_bytes <= audit->content_bytes_max;
    return fits ? 0 : refuse(err, "sent more than was asked for");
}

/* A client may well join these names to a directory of its own. */
static int check_entries(struct audit *audit, const void *response, struct err *err) {
    const Bothy__V1__FileServiceListResponse *page = response;
    for (size_t i = 0; i < page->n_files; i++) {
        scoped(drop_mem) char *name = text_to_os(page->files[i]->name);
        if (!name[0] || strchr(name, '/') || text_equal(name, ".") || text_equal(name, ".."))
            return refuse(err, "listed an impossible name");
    }
    return 0;
}

static int check_matches(struct audit *audit, const void *response, struct err *err) {
    audit->stage = ((const Bothy__V1__FileServiceSearchResponse *)response)->truncated ? AUDIT_COMPLETE : AUDIT_BEGUN;
    return 0;
}

static int check_nothing(struct audit *audit, const void *response, struct err *err) {
    audit->stage = AUDIT_BEGUN;
    return 0;
}

static bool is_beneath(const char *root, const char *path, struct err *err) {
    const char *rest = tree_path_beneath(root, path);
    scoped(drop_mem) char *clean = rest && rest[0] ? tree_path_clean(rest, true, err) : NULL;
    scoped(drop_mem) char *expected = clean ? tree_path_join(root, clean) : NULL;
    return expected && text_equal(path, expected);
}

static int check_file(struct audit *audit, const File *file, struct err *err) {
    bool asked_for = audit->stage == AUDIT_NOTHING ? text_equal(file->path, audit->root)
                                                   : audit->inside_file || is_beneath(audit->root, file->path, err);
    if (!audit->inside_file && is_hard_link(file))
        asked_for = asked_for && audit->stage != AUDIT_NOTHING && is_beneath(audit->root, file->link_target, err);
    if (!asked_for) return refuse(err, "sent a file that was not asked for");
    audit->stage = AUDIT_BEGUN;
    audit->inside_file = file->more;
    return 0;
}

static int check_files(struct audit *audit, const void *response, struct err *err) {
    const DownloadResponse *download = response;
    for (size_t i = 0; i < download->n_files; i++)
        if (check_file(audit, download->files[i], err) < 0) return -1;
    return 0;
}

static check_fn *const checks[METHOD_COUNT] = {
    [METHOD_PROCESS_EXEC] = check_exec_event,
    [METHOD_PROCESS_ATTACH] = check_output_event,
    [METHOD_PROCESS_READ] = check_output_event,
    [METHOD_PROCESS_LIST] = check_processes,
    [METHOD_PROCESS_WAIT] = check_wait,

    [METHOD_SERVICE_CREATE] = check_one_service,
    [METHOD_SERVICE_GET] = check_one_service,
    [METHOD_SERVICE_START] = check_one_service,
    [METHOD_SERVICE_STOP] = check_one_service,
    [METHOD_SERVICE_LIST] = check_services,
    [METHOD_SERVICE_READ] = check_output_event,

    [METHOD_FILE_READ] = check_content,
    [METHOD_FILE_WRITE] = check_info,
    [METHOD_FILE_STAT] = check_info,
    [METHOD_FILE_MAKE_DIRECTORY] = check_info,
    [METHOD_FILE_MOVE] = check_info,
    [METHOD_FILE_LIST] = check_entries,
    [METHOD_FILE_SEARCH] = check_matches,
    [METHOD_FILE_DOWNLOAD] = check_files,
};

int audit_response(struct audit *audit, const void *response, struct err *err) {
    if (audit->stage == AUDIT_COMPLETE) return refuse(err, "went on after its last answer");
    if ((checks[audit->method] ?: check_nothing)(audit, response, err) < 0) return -1;
    if (!(method_get(audit->method)->shape & SHAPE_SERVER_STREAM)) audit->stage = AUDIT_COMPLETE;
    return 0;
}

static bool is_whole(const struct audit *audit) {
    if (audit->method == METHOD_PROCESS_EXEC || audit->awaits_exit) return audit->stage == AUDIT_COMPLETE;
    return reads_output(audit->method) || (audit->stage != AUDIT_NOTHING && !audit->inside_file);
}

int audit_end(const struct audit *audit, struct err *err) {
    return is_whole(audit) ? 0 : refuse(err, "stopped before its last answer");
}
