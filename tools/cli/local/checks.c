#include "tools/cli/local/checks.h"

#include "common/base/mem.h"
#include "tools/cli/local/cluster/programs.h"
#include "tools/cli/local/machine/image.h"
#include "tools/cli/local/machine/process.h"

#include <errno.h>
#include <libgen.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define FREE_BYTES_MIN (2 * GIB)
#define NODELET_CHECK_S 120

static int require_open_to_all(const char *path, struct err *err) {
    struct stat st;
    if (stat(path, &st) == 0 && st.st_mode & S_IXOTH) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0, "the cluster's unprivileged users cannot run %s; `chmod o+rx` it",
                   path);
}

static int check_programs(const struct cluster *cluster, struct err *err) {
    static const char *const names[] = { "bothy-scheduler", "bothy-billing", "bothy-edge", "bothy-nodelet",
                                         "bothy-gateway",   "bothy-spawner", "bothy-init", "bothy-tree" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scoped(drop_mem) char *path = process_find(names[i], NULL, err);
        if (!path || require_open_to_all(path, err) < 0 || require_open_to_all(dirname(path), err) < 0) return -1;
    }
    return 0;
}

static int check_redis(const struct cluster *cluster, struct err *err) {
    scoped(drop_mem) char *path = process_find("redis-server", "redis-server", err);
    return path ? 0 : -1;
}

static int check_mkfs(const struct cluster *cluster, struct err *err) {
    scoped(drop_mem) char *path = process_find("mkfs.btrfs", "btrfs-progs", err);
    return path ? 0 : -1;
}

static int check_image(const struct cluster *cluster, struct err *err) { return image_check(err); }

static int check_space(const struct cluster *cluster, struct err *err) {
    scoped(drop_mem) char *copy = mem_strdup(cluster->dir);
    struct statvfs fs;
    for (char *path = copy; statvfs(path, &fs) < 0; path = dirname(path))
        if (errno != ENOENT) return err_set(err, ERR_INTERNAL, errno, "cannot measure the free space in %s", path);
    uint64_t free_bytes = (uint64_t)fs.f_bavail * fs.f_frsize;
    if (free_bytes >= FREE_BYTES_MIN) return 0;
    return err_set(err, ERR_DISK_FULL, 0, "%s has %s free and a cluster needs %s; make room, or use another --dir",
                   cluster->dir, text_size(free_bytes).text, text_size(FREE_BYTES_MIN).text);
}

static bool is_taken(const char *host, unsigned port) {
    char service[8];
    (void)snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM }, *address;
    if (getaddrinfo(host, service, &hints, &address) != 0) return false;
    scoped(drop_fd) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool taken = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
                 bind(fd, address->ai_addr, address->ai_addrlen) < 0 && errno == EADDRINUSE;
    freeaddrinfo(address);
    return taken;
}

static int check_port(const struct cluster *cluster, struct err *err) {
    unsigned port = (unsigned)cluster->settings.port;
    struct programs programs = programs_of(&cluster->settings);
    const struct program *edge = &programs.items[programs.count - 1];
    if (cluster->exists && port == cluster->earlier_port && process_holding(edge->lock)) return 0;
    const char *host = cluster->settings.listen;
    if (text_equal(host, "localhost") ? !is_taken("127.0.0.1", port) && !is_taken("::1", port) : !is_taken(host, port))
        return 0;
    return err_set(err, ERR_ADDRESS_IN_USE, 0,
                   "port %u is in use; stop the program that `ss -ltnp` shows there, or choose another with --port",
                   port);
}

static const struct {
    const char *name;
    int (*run)(const struct cluster *cluster, struct err *err);
} checks[] = {

    { "programs", check_programs }, { "redis-server", check_redis },   { "mkfs.btrfs", check_mkfs },
    { "image", check_image },       { CHECK_DISK_SPACE, check_space }, { "port", check_port },
};

size_t checks_report_lines(char *output, checks_report_fn *report, void *ctx) {
    size_t failures = 0;
    for (char *line; (line = strsep(&output, "\n"));) {
        const char *verdict = strsep(&line, "\t"), *name = strsep(&line, "\t");
        /* That we are root was settled before any check ran. */
        if (name && text_equal(verdict, "ok") && !text_equal(name, "root")) report(ctx, name, NULL);
        if (!line || !text_equal(verdict, "fail")) continue;
        struct err problem;
        err_set(&problem, ERR_UNSUPPORTED_MACHINE, 0, "%s", line);
        report(ctx, name, &problem);
        failures++;
    }
    return failures;
}

static void ask_nodelet(checks_report_fn *report, void *ctx) {
    struct err err;
    scoped(drop_mem) char *path = process_find("bothy-nodelet", NULL, &err);
    if (!path) return; /* check_programs has said so. */
    scoped(buf_free) struct buf output = { 0 };
    int status = process_run((const char *[]){ path, "--check", NULL }, NODELET_CHECK_S, &output, &err);
    scoped(drop_mem) char *lines = mem_strdup(buf_cstr(&output));
    if (checks_report_lines(lines, report, ctx) > 0 || status == 0) return;
    if (status > 0) err_set(&err, ERR_INTERNAL, 0, "`%s --check` failed: %s", path, process_last_line(&output));
    report(ctx, "containers", &err);
}

void checks_run(const struct cluster *cluster, checks_report_fn *report, void *ctx) {
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct err err;
        report(ctx, checks[i].name, checks[i].run(cluster, &err) < 0 ? &err : NULL);
    }
    ask_nodelet(report, ctx);
}
