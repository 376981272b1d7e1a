#include "nodelet/tree/program/diff/diff.h"

#include "nodelet/tree/program/diff/change.h"
#include "nodelet/tree/program/diff/focus.h"
#include "nodelet/tree/program/overlay/names.h"

#define RESPONSE_BYTES (64 * KIB)

struct walk {
    struct focus focus;
    bool text;
    struct trail trail;
    struct buf response;
    struct sink sink;
};

static void drop_walk(struct walk *walk) {
    focus_free(&walk->focus);
    buf_free(&walk->response);
}

static int flush(struct walk *walk, struct err *err) {
    int written = walk->response.len ? walk->sink.write(walk->sink.ctx, buf_slice(&walk->response), err) : 0;
    buf_consume(&walk->response, walk->response.len);
    return written;
}

static int report(struct walk *walk, const struct stack_entry *before, const struct stack_entry *after,
                  struct err *err) {
    if (change_describe(&walk->trail, before, after, walk->text, &walk->response, err) < 0) return -1;
    return walk->response.len >= RESPONSE_BYTES ? flush(walk, err) : 0;
}

static int compare_directory(struct walk *walk, const struct stack sides[2], bool inside, struct err *err);

/* The trail ends in the name. */
static int compare_name(struct walk *walk, const struct stack sides[2], const char *name, bool inside,
                        struct err *err) {
    enum focus_place place = inside ? FOCUS_INSIDE : focus_place(&walk->focus, walk->trail.text);
    if (place == FOCUS_OUTSIDE) return 0;
    struct stack_entry entries[2], *found[2];
    for (int i = 0; i < 2; i++) {
        int exists = stack_find(&sides[i], name, &entries[i]);
        if (exists < 0) return trail_fail(&walk->trail, "examine", err);
        found[i] = exists ? &entries[i] : NULL;
    }
    if (place == FOCUS_INSIDE && report(walk, found[0], found[1], err) < 0) return -1;

    struct stack children[2];
    children[0].count = children[1].count = 0;
    int result = 0;
    for (int i = 0; result == 0 && i < 2; i++)
        if (found[i] && S_ISDIR(found[i]->status.st_mode) && stack_enter(&sides[i], name, &children[i]) < 0)
            result = trail_fail(&walk->trail, "open", err);
    if (result == 0) result = compare_directory(walk, children, place == FOCUS_INSIDE, err);
    stack_close(&children[0]);
    stack_close(&children[1]);
    return result;
}

static int compare_directory(struct walk *walk, const struct stack sides[2], bool inside, struct err *err) {
    int fds[2 * STACK_LAYERS_MAX];
    scoped(names_free) struct names names = { .fds = fds };
    bool same_image = stack_same_image(&sides[0], &sides[1]);
    for (int i = 0; i < 2; i++)
        for (const struct stack_dir *dir = sides[i].dirs; dir < sides[i].dirs + sides[i].count; dir++)
            if (dir->layer == STACK_DISK || !same_image) fds[names.fd_count++] = dir->fd;
    for (const char *name;;) {
        int more = names_next(&names, &name);
        if (more <= 0) return more < 0 ? trail_fail(&walk->trail, "list", err) : 0;
        if (trail_push(&walk->trail, name, err) < 0 || compare_name(walk, sides, name, inside, err) < 0) return -1;
        trail_pop(&walk->trail);
    }
}

int diff_disks(int before_fd, int after_fd, const struct stack *image, const DiffRequest *request, struct sink sink,
               struct err *err) {
    scoped(drop_walk) struct walk walk = { .text = request->text, .sink = sink };
    for (size_t i = 0; i < request->n_paths; i++)
        if (focus_add(&walk.focus, request->paths[i], err) < 0) return -1;
    const struct stack sides[2] = { stack_with_disk(image, before_fd), stack_with_disk(image, after_fd) };
    bool inside = request->n_paths == 0 || focus_place(&walk.focus, "") == FOCUS_INSIDE;
    struct stack_entry roots[2];
    if (stack_find(&sides[0], ".", &roots[0]) <= 0 || stack_find(&sides[1], ".", &roots[1]) <= 0)
        return trail_fail(&walk.trail, "examine", err);
    if (inside && report(&walk, &roots[0], &roots[1], err) < 0) return -1;
    return compare_directory(&walk, sides, inside, err) < 0 ? -1 : flush(&walk, err);
}
