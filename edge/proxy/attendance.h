/* Attendance: the edge's end of ProxyService/Attend, one call to each node. presence.h decides what it says. */
#pragma once

#include "edge/directory/nodes.h"
#include "edge/proxy/presence.h"

/* That workspace has begun to stop. It may call attendee_free. */
typedef void attendance_stopping_fn(void *ctx, const char *workspace_id);

struct attendance;
struct attendance *attendance_new(struct nodes *nodes, attendance_stopping_fn *stopping, void *ctx);
void attendance_free(struct attendance *attendance); /* After every attendee. */

/* A workspace to which the edge has connections. One at a time for each. */
struct attendee;
struct attendee *attendee_new(struct attendance *attendance, const char *node, const char *workspace_id);
void attendee_free(struct attendee *attendee);
/* `port` is 0 if the event concerns none. */
void attendee_note(struct attendee *attendee, enum presence_event event, uint16_t port);
