#include "tools/sdk/c/calls/packer.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/tree/path.h"
#include "proto/tree/tar.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <sys/param.h>

#define PART_BYTES (256 * KIB)

/* What is left out. A Dockerfile and its list go all the same, since the cluster reads them. */
struct sieve {
    struct patterns own, docker;
    char *dockerfile, *docker_list;
};

static void sieve_free(struct sieve *sieve) {
    patterns_free(&sieve->own);
    patterns_free(&sieve->docker);
    free(sieve->dockerfile);
    free(sieve->docker_list);
}

static int read_list(int dir_fd, const char *name, struct patterns *patterns, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    if (fs_read(dir_fd, name, PATTERN_FILE_BYTES_MAX, &text, err) < 0)
        return err->reason == ERR_FILE_NOT_FOUND ? 0 : -1;
    return patterns_read(patterns, name, buf_slice(&text), err);
}

static int sieve_read(struct sieve *sieve, int dir_fd, const char *dockerfile, struct err *err) {
    if (read_list(dir_fd, ".bothyignore", &sieve->own, err) < 0) return -1;
    if (!dockerfile) return 0;
    if (!(sieve->dockerfile = tree_path_clean(dockerfile, true, err))) return -1;
    scoped(drop_mem) char *own = mem_printf("%s.dockerignore", sieve->dockerfile);
    sieve->docker_list = mem_strdup(faccessat(dir_fd, own, F_OK, 0) == 0 ? own : ".dockerignore");
    return read_list(dir_fd, sieve->docker_list, &sieve->docker, err);
}

static bool sieve_stops(const struct sieve *sieve, const char *path,
                        bool (*covers)(const struct patterns *, const char *)) {
    if (sieve->dockerfile && (tree_path_beneath(path, sieve->dockerfile) || text_equal(path, sieve->docker_list)))
        return false;
    return text_equal(tree_path_name(path), ".git") || covers(&sieve->own, path) || covers(&sieve->docker, path);
}

int packer_open(struct packer *packer, const char *directory, const char *dockerfile, struct err *err) {
    *packer = (struct packer){ open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC), -1 };
    if (packer->dir_fd < 0) return tree_path_fail(err, errno, "read the directory", directory);
    scoped(sieve_free) struct sieve sieve = { 0 };
    if (sieve_read(&sieve, packer->dir_fd, dockerfile, err) < 0) return -1;
    scoped(drop_walk) struct tree_walk *walk = tree_walk_new(AT_FDCWD, directory, true);
    struct tree_step step;
    int got;
    while ((got = tree_walk_next(walk, &step, err)) > 0) {
        if (step.leaving) continue;
        if (step.depth && !sieve_stops(&sieve, step.beneath, patterns_cover))
            map_put(&packer->paths, step.beneath, packer);
        if (packer->paths.count > PACKER_FILES_MAX)
            return err_set(err, ERR_TOO_BIG, 0, "%.200s has over %d files; list some in .bothyignore", directory,
                           PACKER_FILES_MAX);
        bool enters = S_ISDIR(step.type) && (!step.depth || !sieve_stops(&sieve, step.beneath, patterns_cover_all_of));
        if (enters && tree_walk_enter(walk) < 0) return tree_walk_fail(walk, errno, "read", err);
    }
    return got;
}

/* Sockets, pipes and devices are left out. */
static int begin_entry(struct packer *packer, const char *path, struct buf *out, struct err *err) {
    struct stat status;
    scoped(drop_mem) char *target = NULL;
    if (fstatat(packer->dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(status.st_mode) && !(target = tree_read_link(packer->dir_fd, path))) ||
        (S_ISREG(status.st_mode) && (packer->file_fd = tree_open_regular(packer->dir_fd, path, false, &status)) < 0))
        return tree_path_fail(err, errno, "read", path);
    Bothy__V1__FileType type = tree_file_type(status.st_mode);
    packer->size_bytes = packer->left_bytes = type == FILE_TYPE(REGULAR) ? (uint64_t)status.st_size : 0;
    if (type != FILE_TYPE(OTHER))
        tar_append_header(
            out, &(struct tar_header){ path, target ?: "", type, status.st_mode, TAR_TIME_S, packer->size_bytes });
    return 0;
}

static int go_on_with_file(struct packer *packer, struct buf *out, struct err *err) {
    size_t wanted = MIN(packer->left_bytes, PART_BYTES);
    ssize_t got = wanted ? TEMP_FAILURE_RETRY(read(packer->file_fd, buf_reserve(out, wanted), wanted)) : 0;
    if (got < 0) return tree_path_fail(err, errno, "read", packer->at->key);
    if (wanted && !got)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "%.200s shrank while it was read; try again", packer->at->key);
    out->len += (size_t)got;
    if ((packer->left_bytes -= (uint64_t)got)) return 0;
    tar_append_padding(out, packer->size_bytes);
    drop_fd(&packer->file_fd);
    packer->file_fd = -1;
    return 0;
}

int packer_next(struct packer *packer, struct buf *out, struct err *err) {
    while (!packer->ended && out->len < PART_BYTES) {
        if (packer->file_fd >= 0) {
            if (go_on_with_file(packer, out, err) < 0) return -1;
        } else if ((packer->at = map_next(&packer->paths, "", packer->at ? packer->at->key : NULL))) {
            if (begin_entry(packer, packer->at->key, out, err) < 0) return -1;
        } else {
            tar_append_end(out);
            packer->ended = true;
        }
    }
    return 0;
}

void packer_close(struct packer *packer) {
    drop_fd(&packer->dir_fd);
    drop_fd(&packer->file_fd);
    map_drop(&packer->paths);
}
