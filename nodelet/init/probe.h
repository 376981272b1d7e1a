/* Probes: the wait for a port to accept, and for a line of output to match. Neither blocks the loop: watch one before
 * each wait, and step it after. */
#pragma once

#include "nodelet/init/output.h"
#include "nodelet/init/poller.h"

#define PROBE_PATTERN_BYTES_MAX (4 * KIB)
#define PROBE_LINE_BYTES_MAX (64 * KIB) /* A longer line is matched in pieces of this size. */

/* Connects to 127.0.0.1 and ::1, again and again. */
struct port_probe;
struct port_probe *port_probe_new(uint32_t port, struct err *err);
/* A connected socket that does not block, which the caller closes, or -1 so far. It may be stepped on for another. */
int port_probe_step(struct port_probe *probe);
void port_probe_watch(struct port_probe *probe, struct poller *poller);
void port_probe_free(struct port_probe *probe); /* Accepts NULL. */

/* Matches a POSIX extended regular expression in a child, since one can take any amount of time and memory. */
struct line_probe;
/* Fails with INVALID_ARGUMENT for a bad pattern, so to make and free one is also the way to check a pattern. */
struct line_probe *line_probe_new(const char *pattern, struct err *err);
/* Goes through the excerpt from the first line that is kept. `complete` says that no more will come, which makes an
 * unfinished last line count. */
enum line_verdict { LINE_FAILED = -1, LINE_NOT_YET, LINE_FOUND, LINE_NEVER };
enum line_verdict line_probe_step(struct line_probe *probe, struct excerpt excerpt, bool complete, struct err *err);
struct slice line_probe_line(const struct line_probe *probe); /* The one found, without its end. */
void line_probe_watch(struct line_probe *probe, struct poller *poller);
void line_probe_free(struct line_probe *probe); /* Accepts NULL. */
