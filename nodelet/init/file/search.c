/* Search. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "nodelet/init/child.h"
#include "nodelet/init/file/globs.h"
#include "nodelet/init/file/grep.h"
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/place.h"
#include "proto/tree/path.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>

#define SEARCH_MATCHES_DEFAULT 1000
#define SEARCH_MATCHES_MAX 100000
#define MATCH_DELAY_MS_MAX 100 /* A match waits no longer for others to share its message. */
#define SILENCE_MS_MAX 10000   /* The nodelet gives up on an init that says nothing. */

typedef Bothy__V1__FileServiceSearchResponse SearchResponse;

struct search {
    struct file_job *job;
    char *root;
    struct globs include, exclude;
    struct grep *grep; /* NULL for a search by name. */
    uint32_t matches_left;
    char *path; /* Of the entry being looked at. */
};

static void drop_search(struct search *search) {
    free(search->root);
    globs_free(&search->include);
    globs_free(&search->exclude);
    drop_grep(&search->grep);
    free(search->path);
}

/* One match of a bad expression can take for ever, and regexec cannot be told to stop. We have nothing to tidy. */
static void on_alarm(int number) {
    int cause = errno;
    if (poll(&(struct pollfd){ .fd = CHILD_KEPT_FD, .events = POLLRDHUP }, 1, 0) > 0) _exit(0);
    errno = cause;
}

static void end_with_the_call(void) {
    (void)sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART }, NULL);
    (void)setitimer(ITIMER_REAL, &(struct itimerval){ .it_interval.tv_sec = 1, .it_value.tv_sec = 1 }, NULL);
}

static int tick(void *ctx, struct err *err) {
    struct file_job *job = ((struct search *)ctx)->job;
    if (clock_monotonic_ms() - job->sent_ms < (job->batch.len ? MATCH_DELAY_MS_MAX : SILENCE_MS_MAX))
        return file_job_check(job, err);
    return file_job_send(job, &(SearchResponse)BOTHY__V1__FILE_SERVICE_SEARCH_RESPONSE__INIT, err);
}

/* The steps from here on return 1 at the first match that is one too many, 0 to go on, or -1. */

static int report(struct search *search, Bothy__V1__FileType type, const struct grep_line *line, struct err *err) {
    if (search->matches_left == 0) return 1;
    search->matches_left--;
    scoped(drop_mem) char *path = text_from_os(search->path);
    Bothy__V1__FileMatch match = BOTHY__V1__FILE_MATCH__INIT;
    match.path = path;
    match.type = type;
    match.line_number = line->number;
    match.offset_bytes = line->offset_bytes;
    match.line = bytes_of_slice(line->shown);
    SearchResponse response = BOTHY__V1__FILE_SERVICE_SEARCH_RESPONSE__INIT;
    response.matches = (Bothy__V1__FileMatch *[]){ &match };
    response.n_matches = 1;
    return file_job_batch(search->job, &response, err);
}

static int found_line(void *ctx, const struct grep_line *line, struct err *err) {
    return report(ctx, FILE_TYPE(REGULAR), line, err);
}

/* Beneath the root, what has gone, changed its kind or may not be read is passed over. */
static int pass_over(const struct search *search, const struct tree_step *step, struct err *err) {
    bool excused = errno == EACCES || errno == EPERM || errno == ENOENT || errno == ELOOP || errno == ENOTDIR ||
                   errno == EISDIR || errno == ENXIO;
    return step->depth > 0 && excused ? 0 : tree_path_fail(err, errno, "search", search->path);
}

static int search_content(struct search *search, const struct tree_step *step, struct err *err) {
    struct stat status;
    scoped(drop_fd) int fd = tree_open_regular(step->dir_fd, step->name, step->follow, &status);
    if (fd < 0) return pass_over(search, step, err);
    /* A file in /proc has content but no size. It is read only if the caller named it. */
    uint64_t size_bytes = status.st_size || step->depth > 0 ? (uint64_t)status.st_size : INT64_MAX;
    return grep_file(search->grep, fd, size_bytes, search->path, &(struct grep_calls){ found_line, tick, search }, err);
}

static int take_step(struct search *search, struct tree_walk *walk, const struct tree_step *step, struct err *err) {
    bool directory = S_ISDIR(step->type), root = step->depth == 0;
    const char *beneath = root ? tree_path_name(search->root) : step->beneath;
    free(search->path);
    search->path = tree_path_join(search->root, step->beneath);
    if (!(root && directory)) {
        if (globs_match(&search->exclude, beneath, directory)) return 0;
        bool included = search->include.count == 0 || globs_match(&search->include, beneath, directory);
        Bothy__V1__FileType type = tree_file_type(step->type);
        if (type == FILE_TYPE(OTHER)) return root ? tree_path_fail(err, ENXIO, "search", search->path) : 0;
        if (included && search->grep && S_ISREG(step->type)) return search_content(search, step, err);
        int rc = included && !search->grep ? report(search, type, &(struct grep_line){ 0 }, err) : 0;
        if (rc != 0 || !directory || place_is_the_kernels(step->dir_fd, step->name)) return rc;
    }
    return tree_walk_enter(walk) < 0 ? pass_over(search, step, err) : 0;
}

static int prepare(struct search *search, const Bothy__V1__FileServiceSearchRequest *request, struct err *err) {
    if (request->max_matches > SEARCH_MATCHES_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`max_matches` is over %d; narrow the search", SEARCH_MATCHES_MAX);
    search->matches_left = request->max_matches ? request->max_matches : SEARCH_MATCHES_DEFAULT;
    if (!(search->root = place_resolve(request->path, NULL, err))) return -1;
    search->include = globs_parse(request->include, request->n_include, request->ignore_case && !*request->pattern);
    search->exclude = globs_parse(request->exclude, request->n_exclude, false);
    if (!*request->pattern) return 0;
    scoped(drop_mem) char *pattern = text_to_os(request->pattern);
    return (search->grep = grep_new(pattern, request->literal, request->ignore_case, err)) ? 0 : -1;
}

int file_search(struct file_job *job, const void *message, struct err *err) {
    end_with_the_call();
    scoped(drop_search) struct search search = { .job = job };
    if (prepare(&search, message, err) < 0) return -1;
    scoped(drop_walk) struct tree_walk *walk = tree_walk_new(AT_FDCWD, search.root, true);
    int rc;
    for (struct tree_step step; (rc = tree_walk_next(walk, &step, err)) > 0;)
        if (!step.leaving && ((rc = tick(&search, err)) != 0 || (rc = take_step(&search, walk, &step, err)) != 0))
            break;
    if (rc < 0) return -1;
    SearchResponse last = BOTHY__V1__FILE_SERVICE_SEARCH_RESPONSE__INIT;
    last.truncated = rc > 0;
    return file_job_send(job, &last, err);
}
