#include "tools/sdk/c/calls/outputs.h"

#include "common/base/text.h"
#include "proto/tree/path.h"
#include "proto/tree/writer.h"
#include "tools/sdk/c/calls/path.h"
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#define OUTPUTS_MAX 256

struct output {
    char *root;                 /* What the sandbox calls it, as API text. */
    const char *local;          /* Where it goes. */
    struct tree_writer *writer; /* NULL until its root comes. */
    bool takes_next_part;
};

struct outputs {
    struct pool pool;
    bool inside_file; /* The last File had `more`. */
    size_t count;
    struct output items[];
};

/* Absolute, and with the links followed in as much of it as exists. */
static char *resolve(const char *path) {
    scoped(drop_mem) char *tidy = path_tidy(path);
    char *real = realpath(tidy, NULL);
    if (real || text_equal(tidy, ".") || text_equal(tidy, "/")) return real ?: take_ptr(&tidy);
    scoped(drop_mem) char *copy = mem_strdup(tidy);
    scoped(drop_mem) char *parent = resolve(dirname(copy));
    return path_inside(parent, tidy);
}

static int check_apart(struct outputs *outputs, struct err *err) {
    const char **real = pool_alloc(&outputs->pool, outputs->count + 1, sizeof *real);
    for (size_t i = 0; i < outputs->count; i++) {
        real[i] = pool_keep(&outputs->pool, resolve(outputs->items[i].local));
        for (size_t j = 0; j < i; j++)
            if (tree_path_beneath(real[j], real[i]) || tree_path_beneath(real[i], real[j]))
                return err_set(err, ERR_INVALID_ARGUMENT, 0,
                               "the outputs %s and %s overlap; give each a local path of its own",
                               outputs->items[j].local, outputs->items[i].local);
    }
    return 0;
}

/* Asked first, so that a long command's work is not lost for want of a place to put it. */
static int check_writable(const char *path, struct err *err) {
    scoped(drop_mem) char *copy = mem_strdup(path);
    char *directory = copy;
    struct stat st;
    if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode)) directory = dirname(directory);
    while (stat(directory, &st) < 0 && errno == ENOENT && strlen(directory) > 1) directory = dirname(directory);
    scoped(drop_mem) char *inside = mem_printf("%s/.", directory);
    if (faccessat(AT_FDCWD, inside, W_OK | X_OK, AT_EACCESS) == 0) return 0;
    return err_set(err, ERR_FILE_ACCESS_DENIED, 0, "cannot write the output %s (%s); choose another local path", path,
                   strerror(errno));
}

static int declare(struct pool *pool, const struct bothy_transfer *transfer, struct output *output, struct err *err) {
    if (!is_set(transfer->remote))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "an output has no path in the sandbox; name a file or a directory");
    output->root = request_text(pool, pool_keep(pool, path_tidy(transfer->remote)));
    output->local = pool_keep(pool, path_landing(transfer->remote, transfer->local));
    return check_writable(output->local, err);
}

struct outputs *outputs_new(const struct bothy_transfer *transfers, size_t count, struct err *err) {
    if (count > OUTPUTS_MAX) {
        err_set(err, ERR_TOO_BIG, 0, "there are over %d outputs; declare a directory that holds them", OUTPUTS_MAX);
        return NULL;
    }
    struct outputs *outputs = mem_alloc(1, sizeof *outputs + count * sizeof outputs->items[0]);
    outputs->count = count;
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) rc = declare(&outputs->pool, &transfers[i], &outputs->items[i], err);
    if (rc == 0 && check_apart(outputs, err) == 0) return outputs;
    outputs_free(outputs);
    return NULL;
}

void outputs_free(struct outputs *outputs) {
    if (!outputs) return;
    for (size_t i = 0; i < outputs->count; i++) tree_writer_free(outputs->items[i].writer);
    pool_free(&outputs->pool);
    free(outputs);
}

void outputs_list(struct outputs *outputs, bool only_missing, void *message, const char *field) {
    char **roots = pool_alloc(&outputs->pool, outputs->count + 1, sizeof *roots);
    size_t count = 0;
    for (size_t i = 0; i < outputs->count; i++)
        if (!only_missing || !outputs->items[i].writer) roots[count++] = outputs->items[i].root;
    member_set_list(message, field, roots, count);
}

/* Whether a File that starts here is part of that output. Its root comes first, and is never a link. */
static bool belongs(const struct output *output, const Bothy__V1__File *file) {
    if (text_equal(file->path, output->root)) return file->type != BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK;
    return output->writer && tree_path_beneath(output->root, file->path);
}

static int write_part(struct output *output, const Bothy__V1__File *file, struct err *err) {
    if (!output->writer) {
        /* A tree is merged into a directory that is there, so that a second run gives the same; a file goes inside. */
        bool is_tree = file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY;
        struct stat st;
        bool inside = !is_tree && stat(output->local, &st) == 0 && S_ISDIR(st.st_mode);
        scoped(drop_mem) char *remote = text_to_os(output->root);
        scoped(drop_mem) char *local = inside ? path_inside(output->local, remote) : mem_strdup(output->local);
        output->writer = tree_writer_new(
            AT_FDCWD,
            &(struct tree_writer_options){ .placement = TREE_EXACT, .destination = local, .root = output->root });
    }
    return tree_writer_add(output->writer, file, err);
}

int outputs_add(struct outputs *outputs, const Bothy__V1__File *file, struct err *err) {
    bool taken = false;
    /* One declared path may lie within another, so a File can belong to several. */
    for (struct output *output = outputs->items; output < outputs->items + outputs->count; output++) {
        if (!outputs->inside_file) output->takes_next_part = belongs(output, file);
        if (!output->takes_next_part) continue;
        if (write_part(output, file, err) < 0) return -1;
        taken = true;
    }
    outputs->inside_file = file->more;
    if (taken) return 0;
    return err_set(err, ERR_MALFORMED, 0,
                   "the sandbox sent \"%.200s\", which is not a declared file or directory; do not trust its outputs",
                   file->path);
}

int outputs_finish(struct outputs *outputs, struct err *err) {
    for (size_t i = 0; i < outputs->count; i++)
        if (outputs->items[i].writer && tree_writer_finish(outputs->items[i].writer, err) < 0) return -1;
    return 0;
}
