#include "nodelet/init/service/store.h"

#include "common/base/fs.h"
#include "nodelet/init/child.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

struct store_job {
    struct port report; /* Carries `result` from the child. Closed once that is known. */
    struct err result;
};

static char *path_of(const char *name) { return mem_printf(STORE_DIR "/%s" STORE_SUFFIX, name); }

static void add_name(struct map *names, const char *file_name) {
    const char *suffix = strrchr(file_name, '.');
    if (!suffix || strcmp(suffix, STORE_SUFFIX) != 0) return;
    scoped(drop_mem) char *name = mem_copy(file_name, (size_t)(suffix - file_name));
    struct err err;
    if (definition_check_name(name, &err) == 0) map_put(names, name, names);
}

int store_list(struct map *names, struct err *err) {
    DIR *dir = opendir(STORE_DIR);
    if (!dir)
        return errno == ENOENT || errno == ENOTDIR ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot list " STORE_DIR);
    const struct dirent *entry;
    for (size_t count = 0; count < STORE_ENTRIES_MAX && (entry = readdir(dir)); count++) add_name(names, entry->d_name);
    (void)closedir(dir);
    return 0;
}

static int read_file(const char *path, struct buf *out, struct err *err) {
    scoped(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) return err_set(err, ERR_DATA_LOSS, errno, "it cannot be opened");
    if (!S_ISREG(status.st_mode) || (size_t)status.st_size > DEFINITION_FILE_BYTES_MAX)
        return err_set(err, ERR_DATA_LOSS, 0, "it is not a regular file, or is too large");
    ssize_t len = read(fd, buf_reserve(out, (size_t)status.st_size + 1), (size_t)status.st_size + 1);
    if (len < 0) return err_set(err, ERR_DATA_LOSS, errno, "it cannot be read");
    out->len += (size_t)len;
    return 0;
}

ServiceSpec *store_read(const char *name, bool *ret_enabled, struct err *err) {
    scoped(drop_mem) char *path = path_of(name);
    scoped(buf_free) struct buf file = { 0 };
    ServiceSpec *spec = read_file(path, &file, err) < 0 ? NULL : definition_decode(buf_slice(&file), ret_enabled, err);
    if (!spec) err_set(err, err->reason, 0, "cannot use %s: %.300s; replace the service or delete it", path, err->text);
    return spec;
}

static int fail(struct err *err, const char *verb, const char *path) {
    if (errno == EDQUOT || errno == ENOSPC) return err_set(err, ERR_DISK_FULL, errno, "cannot %s %s", verb, path);
    return err_set(err, ERR_FAILED_PRECONDITION, errno, "cannot %s %s", verb, path);
}

static int sync_dir(const char *path) {
    scoped(drop_fd) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -1 : fsync(fd);
}

static int make_dir(struct err *err) {
    static const char *const chain[] = { "/", "/etc", "/etc/bothy", STORE_DIR };
    for (size_t i = 1; i < COUNT_OF(chain); i++)
        if (mkdir(chain[i], 0755) < 0 ? errno != EEXIST : sync_dir(chain[i - 1]) < 0)
            return fail(err, "make", chain[i]);
    return 0;
}

/* An empty `file` removes it. */
static int change(const char *path, struct slice file, struct err *err) {
    /* Only root may read it, because an environment often holds secrets. */
    if (file.len) return make_dir(err) < 0 ? -1 : fs_replace(AT_FDCWD, path, file, 0600, err);
    if (remove(path) < 0) return errno == ENOENT || errno == ENOTDIR ? 0 : fail(err, "remove", path);
    return sync_dir(STORE_DIR) < 0 ? fail(err, "remove", path) : 0;
}

static _Noreturn void run_child(const char *path, struct slice file) {
    sigset_t all;
    (void)sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    struct err result = { 0 };
    (void)change(path, file, &result);
    _exit(fs_write_all(CHILD_KEPT_FD, slice_of(&result, sizeof result)) < 0);
}

static struct store_job *start(const char *name, struct slice file) {
    scoped(drop_mem) char *path = path_of(name);
    struct store_job *job = mem_new(struct store_job);
    int ends[2] = { -1, -1 };
    struct err err;
    pid_t pid = pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0 ? -1 : child_fork(NULL, ends[1], "a write", &err);
    if (pid == 0) run_child(path, file);
    drop_fd(&ends[1]);
    job->report.fd = ends[0];
    if (pid > 0) return job;
    /* At the limit of processes a service must still be stoppable, even if everything else waits a moment for it. */
    drop_fd(&job->report.fd);
    (void)change(path, file, &job->result);
    return job;
}

struct store_job *store_write(const char *name, const ServiceSpec *spec, bool enabled) {
    scoped(buf_free) struct buf file = { 0 };
    definition_encode(spec, enabled, &file);
    return start(name, buf_slice(&file));
}

struct store_job *store_remove(const char *name) { return start(name, slice_of(NULL, 0)); }

void store_job_watch(struct store_job *job, struct poller *poller) { poller_watch(poller, &job->report, POLLIN); }

int store_job_step(struct store_job *job, struct err *err) {
    if (job->report.fd >= 0) {
        if (!port_take_ready(&job->report)) return 0;
        if (read(job->report.fd, &job->result, sizeof job->result) != sizeof job->result)
            err_set(&job->result, ERR_ABORTED, 0, "the process that was changing " STORE_DIR " was killed; try again");
        drop_fd(&job->report.fd);
    }
    if (!job->result.reason) return 1;
    *err = job->result;
    return -1;
}

void store_job_free(struct store_job *job) {
    if (!job) return;
    drop_fd(&job->report.fd);
    free(job);
}
