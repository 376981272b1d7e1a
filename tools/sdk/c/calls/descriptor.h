/* Reads and writes the caller's descriptors. Other processes may share them, as a shell shares its terminal, so their
 * flags are never changed. */
#pragma once

#include "tools/sdk/c/core/client.h"

/* Zeroed, it has ended. */
struct source {
    bool open;
    int fd;
    const char *name;    /* For errors. Borrowed. */
    int epoll_fd;        /* Stands in for fd on the loop, which would make fd itself non-blocking. */
    struct watch *watch; /* NULL for a file, which is always ready. */
    bool ready;
};

int source_open(struct source *source, struct loop *loop, int fd, const char *name, struct err *err);
/* Appends what can be read without waiting, if anything; the loop wakes when there is more. Closes it at the end. */
int source_read(struct source *source, struct buf *out, struct err *err);
void source_close(struct source *source); /* Leaves the descriptor open. */

/* Writes all of it, waiting as long as the reader takes. `failure` starts an error. CANCELED if the reader has gone. */
int descriptor_write(struct bothy *client, int fd, const char *failure, struct slice bytes, struct err *err);
