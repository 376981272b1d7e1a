/* The line to one workspace's init: how many calls it carries, how much of our memory they hold, and whether init still
 * answers. A line exists only while it is in use or in doubt, so an idle workspace costs nothing here.
 * While there are calls, init is asked a trivial question now and then. If it answers none for the whole of our
 * patience, the workspace is started again, which fails the calls that were waiting. A frozen one is not asked. */
#pragma once

#include "nodelet/workspace/hold.h"

#define LINE_CALLS_MAX 256
#define LINE_BYTES_MAX (256 * MIB)

struct lines;
struct lines *lines_new(struct loop *loop, struct workspaces *set, uint64_t patience_ms);
void lines_free(struct lines *lines); /* After every ticket. Accepts NULL. */

/* One call's place on a line. A zeroed one has none, and is never refused anything. */
struct ticket {
    struct line *line;
    size_t bytes;
    unsigned earlier_restarts;
};

int ticket_take(struct lines *lines, const struct hold *hold, struct ticket *ret_ticket, struct err *err);
/* Says how much memory the call holds now. Fails if that is more than before, and more than the line has left. */
int ticket_weigh(struct ticket *ticket, size_t bytes, struct err *err);
/* Fills *err, if the workspace has been started again for its init's silence since the ticket was taken. */
bool ticket_was_given_up(const struct ticket *ticket, struct err *err);
void ticket_return(struct ticket *ticket);
