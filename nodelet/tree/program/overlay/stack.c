#include "nodelet/tree/program/overlay/stack.h"

#include "common/base/mem.h"
#include "nodelet/tree/program/overlay/marks.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>

static void add(struct stack *stack, int fd, int layer) {
    assert(stack->count < STACK_LAYERS_MAX);
    stack->dirs[stack->count++] = (struct stack_dir){ fd, layer };
}

void stack_add_image_layer(struct stack *image, int fd) { add(image, fd, (int)image->count + 1); }

struct stack stack_with_disk(const struct stack *image, int disk_fd) {
    struct stack stack = { 0 };
    add(&stack, disk_fd, STACK_DISK);
    for (size_t i = 0; i < image->count; i++) add(&stack, image->dirs[i].fd, image->dirs[i].layer);
    return stack;
}

int stack_find(const struct stack *stack, const char *name, struct stack_entry *ret_entry) {
    for (size_t i = 0; i < stack->count; i++) {
        if (fstatat(stack->dirs[i].fd, name, &ret_entry->status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno != ENOENT) return -1;
            continue;
        }
        ret_entry->dir = stack->dirs[i];
        ret_entry->name = name;
        return !marks_is_whiteout(&ret_entry->status);
    }
    return 0;
}

int stack_enter(const struct stack *stack, const char *name, struct stack *ret_child) {
    ret_child->count = 0;
    for (size_t i = 0; i < stack->count; i++) {
        scoped(drop_fd) int fd = openat(stack->dirs[i].fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT) continue;
        if (fd < 0) return errno == ENOTDIR || errno == ELOOP ? 0 : -1;
        /* Asked only now that there is something to hide, because each question is a trip to another process. */
        int opaque = ret_child->count > 0 ? marks_is_opaque(ret_child->dirs[ret_child->count - 1].fd) : 0;
        if (opaque != 0) return opaque < 0 ? -1 : 0;
        add(ret_child, take_fd(&fd), stack->dirs[i].layer);
    }
    return 0;
}

void stack_close(struct stack *stack) {
    while (stack->count > 0) drop_fd(&stack->dirs[--stack->count].fd);
}

static size_t first_of_image(const struct stack *stack) {
    return stack->count > 0 && stack->dirs[0].layer == STACK_DISK;
}

bool stack_same_image(const struct stack *a, const struct stack *b) {
    size_t i = first_of_image(a), j = first_of_image(b);
    while (i < a->count && j < b->count && a->dirs[i].layer == b->dirs[j].layer) i++, j++;
    return i == a->count && j == b->count;
}
