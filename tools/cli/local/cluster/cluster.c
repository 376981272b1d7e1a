#include "tools/cli/local/cluster/cluster.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "tools/cli/frame/output.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define FORMAT_VERSION 1
#define DEFAULT_PORT 7443
#define LOCK_WAIT_S 900
#define LOCK_POLL_US 50000

const struct config_key cluster_keys[] = {
    { "version", CONFIG_NUMBER, offsetof(struct cluster_settings, version), NULL },
    { "listen", CONFIG_STRING, offsetof(struct cluster_settings, listen), NULL },
    { "port", CONFIG_NUMBER, offsetof(struct cluster_settings, port), NULL },
    { "nodes", CONFIG_NUMBER, offsetof(struct cluster_settings, nodes), NULL },
    { 0 },
};

int cluster_require_root(struct err *err) {
    if (geteuid() == 0) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0, "only root can manage a cluster on this machine; run this with sudo");
}

/* realpath, for a path whose end may be missing. */
static char *resolve(const char *path) {
    char *whole = realpath(path, NULL);
    if (whole || errno != ENOENT) return whole;
    scoped(drop_mem) char *head = mem_strdup(path), *tail = mem_strdup(path);
    const char *name = basename(tail);
    if (text_equal(name, ".") || text_equal(name, "..")) return NULL;
    scoped(drop_mem) char *parent = resolve(dirname(head));
    return parent ? mem_printf("%s/%s", parent[1] ? parent : "", name) : NULL;
}

char *cluster_path(const struct args *args, struct err *err) {
    const char *given = args_value(args, "dir", "/var/lib/bothy");
    char *path = resolve(given);
    if (!path)
        err_set(err, ERR_INVALID_ARGUMENT, errno, "--dir must name a directory, and \"%s\" cannot be one", given);
    return path;
}

/* Leaves lock_fd at 0 if there is no directory. */
static int lock_dir(struct cluster *cluster, bool create, struct err *err) {
    uint64_t deadline_ms = clock_monotonic_ms() + LOCK_WAIT_S * (uint64_t)1000;
    for (unsigned tries = 0; clock_monotonic_ms() < deadline_ms; tries++) {
        if (create && access(cluster->dir, F_OK) < 0) {
            if (fs_make_dirs(AT_FDCWD, cluster->dir, 0755, err) < 0) return -1;
            cluster->made_dir = true;
        }
        scoped(drop_fd) int fd = open(cluster->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT && !create) return 0;
        if (fd < 0) return err_set(err, ERR_INVALID_ARGUMENT, errno, "cannot use %s as --dir", cluster->dir);
        if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
            cluster->lock_fd = take_fd(&fd);
            return 0;
        }
        if (errno != EWOULDBLOCK) return err_set(err, ERR_INTERNAL, errno, "cannot lock %s", cluster->dir);
        if (tries == 0) output_note("Waiting for another `bothy up` or `bothy down` in %s", cluster->dir);
        (void)usleep(LOCK_POLL_US);
    }
    return err_set(err, ERR_ABORTED, 0, "another command has held %s for %d s; end it and try again", cluster->dir,
                   LOCK_WAIT_S);
}

static void drop_dir(DIR **dir) {
    if (*dir) (void)closedir(*dir);
}

/* The next name in the directory, but for a file system's own and for the cluster's file and its draft. */
static const char *next_content(DIR *dir) {
    for (const struct dirent *entry; (entry = readdir(dir));) {
        const char *name = entry->d_name;
        if (!text_equal(name, ".") && !text_equal(name, "..") && !text_equal(name, "lost+found") &&
            !text_equal(name, CLUSTER_FILE) && !text_equal(name, CLUSTER_FILE ".new"))
            return name;
    }
    return NULL;
}

static int require_empty(const struct cluster *cluster, struct err *err) {
    scoped(drop_dir) DIR *dir = opendir(".");
    if (!dir) return err_set(err, ERR_INTERNAL, errno, "cannot read %s", cluster->dir);
    if (!next_content(dir)) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "%s holds other files and no cluster, so it was left alone; name another directory with --dir",
                   cluster->dir);
}

/* The certificate is for localhost, so the edge must answer there. */
static bool includes_localhost(const char *address) {
    return text_equal(address, "localhost") || text_equal(address, "127.0.0.1") || text_equal(address, "0.0.0.0") ||
           text_equal(address, "::");
}

static int load(struct cluster *cluster, struct err *err) {
    struct stat st;
    if (stat(".", &st) < 0 || st.st_uid != 0 || st.st_mode & (S_IWGRP | S_IWOTH))
        return err_set(err, ERR_PERMISSION_DENIED, 0,
                       "users other than root can change %s; if you trust it, `chown root` and `chmod 711` it",
                       cluster->dir);
    struct cluster_settings *settings = &cluster->settings;
    config_free(cluster_keys, settings);
    *settings = (struct cluster_settings){ 0 };
    int rc = config_load(CLUSTER_FILE, cluster_keys, settings, err);
    /* A later version's file may hold keys that we do not know, but it starts with its version. */
    if (settings->version != FORMAT_VERSION && (rc == 0 || settings->version))
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "the cluster in %s has format %llu and this bothy knows only %d; use the bothy that made it",
                       cluster->dir, (unsigned long long)settings->version, FORMAT_VERSION);
    if (rc < 0) return err_wrap(err, "%s", cluster->dir);
    if (settings->port < 1 || settings->port > UINT16_MAX || settings->nodes < 1 || settings->nodes > NODES_MAX ||
        !includes_localhost(settings->listen))
        return err_set(err, ERR_MALFORMED, 0, "%s/" CLUSTER_FILE " holds a value that `up` does not take; correct it",
                       cluster->dir);
    cluster->earlier_port = (unsigned)settings->port;
    cluster->exists = true;
    return 0;
}

int cluster_open(const struct args *args, enum cluster_access mode, struct cluster *cluster, struct err *err) {
    cluster->settings = (struct cluster_settings){ FORMAT_VERSION, DEFAULT_PORT, 1, mem_strdup("localhost") };
    if (cluster_require_root(err) < 0 || !(cluster->dir = cluster_path(args, err))) return -1;
    (void)umask(022);
    if (mode != CLUSTER_READ && lock_dir(cluster, mode == CLUSTER_CREATE, err) < 0) return -1;
    if (mode != CLUSTER_READ && !cluster->lock_fd) return 0;
    if ((cluster->lock_fd ? fchdir(cluster->lock_fd) : chdir(cluster->dir)) < 0)
        return errno == ENOENT ? 0 : err_set(err, ERR_INVALID_ARGUMENT, errno, "cannot use %s as --dir", cluster->dir);
    return access(CLUSTER_FILE, F_OK) == 0 ? load(cluster, err) : require_empty(cluster, err);
}

int cluster_open_existing(const struct args *args, struct cluster *cluster, struct err *err) {
    if (cluster_open(args, CLUSTER_READ, cluster, err) < 0) return -1;
    if (cluster->exists) return 0;
    return err_set(err, ERR_NOT_FOUND, 0, "there is no cluster in %s; start one with `bothy up`, or name it with --dir",
                   cluster->dir);
}

void cluster_close(struct cluster *cluster) {
    if (cluster->made_dir && cluster->lock_fd && !cluster->exists) (void)rmdir(cluster->dir);
    if (cluster->lock_fd) (void)close(cluster->lock_fd);
    config_free(cluster_keys, &cluster->settings);
    free(cluster->dir);
    *cluster = (struct cluster){ 0 };
}

static int apply_number(struct cluster *cluster, const struct args *args, const char *name, unsigned max,
                        uint64_t *setting, struct err *err) {
    unsigned value = (unsigned)*setting;
    if (args_number(args, name, 1, max, &value, err) < 0) return -1;
    cluster->changed |= value != *setting;
    *setting = value;
    return 0;
}

int cluster_apply_address(struct cluster *cluster, const struct args *args, struct err *err) {
    const char *address = args_value(args, "listen", NULL);
    if (address && !includes_localhost(address))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "the cluster's names lead to localhost, which \"%s\" leaves out; give --listen localhost, "
                       "127.0.0.1, 0.0.0.0 or ::",
                       address);
    if (address && !text_equal(address, cluster->settings.listen)) {
        free(cluster->settings.listen);
        cluster->settings.listen = mem_strdup(address);
        cluster->changed = true;
    }
    return apply_number(cluster, args, "port", UINT16_MAX, &cluster->settings.port, err);
}

int cluster_apply_nodes(struct cluster *cluster, const struct args *args, struct err *err) {
    unsigned earlier = (unsigned)cluster->settings.nodes;
    if (apply_number(cluster, args, "nodes", NODES_MAX, &cluster->settings.nodes, err) < 0) return -1;
    if (cluster->settings.nodes >= earlier) return 0;
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the cluster has %u nodes, and fewer would strand their workspaces; leave --nodes out, or start "
                   "afresh after `bothy down --purge`",
                   earlier);
}

int cluster_save(struct cluster *cluster, struct err *err) {
    if (!cluster->exists) {
        /* Others may pass through it, but not open it, which is all that taking its lock needs. */
        if (chown(".", 0, 0) < 0 || chmod(".", 0711) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot make %s root's", cluster->dir);
        if (require_empty(cluster, err) < 0) return -1; /* Its earlier owner could add to it until now. */
    }
    const struct cluster_settings *settings = &cluster->settings;
    scoped(drop_mem) char *text =
        mem_printf("# What `bothy up` remembers. Change it with that command's options.\n"
                   "version: %d\nlisten: \"%s\"\nport: %u\nnodes: %u\n",
                   FORMAT_VERSION, settings->listen, (unsigned)settings->port, (unsigned)settings->nodes);
    if (fs_replace(AT_FDCWD, CLUSTER_FILE, slice_str(text), 0644, err) < 0) return err_wrap(err, "%s", cluster->dir);
    cluster->exists = true;
    return 0;
}

int cluster_remove(struct cluster *cluster, struct err *err) {
    scoped(drop_dir) DIR *dir = opendir(".");
    if (!dir) return err_set(err, ERR_INTERNAL, errno, "cannot read %s", cluster->dir);
    for (const char *name; (name = next_content(dir));)
        if (fs_remove_tree(name, err) < 0) return err_wrap(err, "%s", cluster->dir);
    if (fs_remove_tree(CLUSTER_FILE ".new", err) < 0 || fs_remove_tree(CLUSTER_FILE, err) < 0) return -1;
    /* One that is a mount point stays, empty. */
    if (rmdir(cluster->dir) == 0 || errno == EBUSY) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot remove %s", cluster->dir);
}

struct short_text cluster_port_suffix(const struct cluster_settings *settings) {
    struct short_text suffix = { "" };
    if (settings->port != 443) (void)snprintf(suffix.text, sizeof suffix.text, ":%u", (unsigned)settings->port);
    return suffix;
}

struct short_text cluster_url(const struct cluster_settings *settings) {
    struct short_text url;
    (void)snprintf(url.text, sizeof url.text, "https://localhost%s", cluster_port_suffix(settings).text);
    return url;
}

int cluster_write_secret(const char *path, const char *line, struct err *err) {
    scoped(drop_mem) char *text = mem_printf("%s\n", line);
    return fs_replace(AT_FDCWD, path, slice_str(text), 0400, err);
}
