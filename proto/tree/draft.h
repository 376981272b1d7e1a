/* For the tree writer: one file or link while it is being made, out of sight until it takes its name in one step.
 * Functions return -1 with errno set. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct draft_attributes {
    mode_t mode;
    struct timespec modify_time; /* May be UTIME_OMIT. */
};

struct draft {
    int dir_fd;         /* Borrowed. */
    int fd;             /* Write the content here. -1 when there is no open file. */
    char temporary[24]; /* Its name meanwhile, or "" if it has none. */
    bool in_place;
};

/* A `large` file stays nameless where the file system allows, so that nothing is left even if we are killed. */
int draft_open_file(struct draft *draft, int dir_fd, bool large);
int draft_open_link(struct draft *draft, int dir_fd, const char *target);
/* For a device or pipe, which must be written and not replaced. */
int draft_open_in_place(struct draft *draft, int dir_fd, const char *name);
int draft_publish(struct draft *draft, const char *name, struct draft_attributes attributes);
/* Harmless after draft_publish, or on a draft whose fd is -1 and that is otherwise zero. */
void draft_discard(struct draft *draft);

/* Of any open file or directory. A file system that stores no modes or times is no error. */
int draft_set_attributes(int fd, struct draft_attributes attributes);
