/* One directory as an overlay shows it: the layers' directories that merge there. No link is ever followed.
 * Failures return -1 with errno set. A zeroed stack is empty. */
#pragma once

#include "nodelet/container/container.h"

#include <sys/stat.h>

/* A disk, the container's own layer, and the image's. */
#define STACK_LAYERS_MAX (2 + CONTAINER_LAYERS_MAX)
/* The rest are numbered from 1, downwards. */
#define STACK_DISK 0

struct stack {
    size_t count;
    struct stack_dir {
        int fd, layer;
    } dirs[STACK_LAYERS_MAX]; /* The highest first. */
};

/* What a name is, in the highest layer that has it. */
struct stack_entry {
    struct stack_dir dir; /* Borrowed from the stack. */
    const char *name;     /* Borrowed. */
    struct stat status;
};

/* These two make a root, and borrow the descriptors. */
void stack_add_image_layer(struct stack *image, int fd); /* Beneath those that it has. */
struct stack stack_with_disk(const struct stack *image, int disk_fd);

/* 1, or 0 if there is no such name or a whiteout hides it. */
int stack_find(const struct stack *stack, const char *name, struct stack_entry *ret_entry);
/* The result is empty unless the name is a directory. Close it after a failure too. */
int stack_enter(const struct stack *stack, const char *name, struct stack *ret_child);
void stack_close(struct stack *stack); /* For the result of stack_enter. Fits scoped(). */

/* Whether the same layers of the image show through in both. */
bool stack_same_image(const struct stack *a, const struct stack *b);
