/* One file or link while it is being made, out of sight until it takes its name in one step.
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
    char temporary[32]; /* Its name meanwhile, or "" if it has none. */
    bool replaces;      /* Something has the name that it is to take. */
    bool in_place, hard_link;
};

/* A draft of nothing yet, for `name` in that directory. One of the next few makes it something. */
struct draft draft_for(int dir_fd, const char *name);
/* A `large` file stays nameless where the file system allows, so that nothing is left even if we are killed. */
int draft_open_file(struct draft *draft, bool large);
int draft_open_link(struct draft *draft, const char *target);
int draft_open_hard_link(struct draft *draft, int from_dir_fd, const char *from_name);
/* For a device or pipe, which must be written and not replaced. */
int draft_open_in_place(struct draft *draft, const char *name);
/* Only chooses `temporary`, for the caller to make. */
int draft_reserve(struct draft *draft);

/* Gives it its attributes, unless it is a hard link, and closes it. With `sync` a file reaches the disk first. */
int draft_finish(struct draft *draft, struct draft_attributes attributes, bool sync);
/* After draft_finish. If `exclusive`, fails with EEXIST rather than replace anything. */
int draft_publish(struct draft *draft, const char *name, bool exclusive);
/* Harmless after draft_publish, or on a draft whose fd is -1 and that is otherwise zero. Fits scoped(). */
void draft_discard(struct draft *draft);

/* Of any open file or directory. A file system that stores no modes or times is no error. */
int draft_set_attributes(int fd, struct draft_attributes attributes);

/* Gives an open file the owner and group of the one that it stands for, as far as we may. Returns the mode to go with
 * them, for a setuid bit must not pass to a new owner. */
mode_t draft_inherit_owner(int fd, const struct stat *original);

/* What a name says to one who watches a directory, and sees a draft come and go. */
enum draft_name { DRAFT_NAME_NONE, DRAFT_NAME_NEW, DRAFT_NAME_REPLACING };
enum draft_name draft_name_kind(const char *name);
