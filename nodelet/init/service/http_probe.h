/* Asks a port on loopback for a path, again and again, until the status is from 200 to 399. It never blocks: watch it
 * before each wait, and step it after. */
#pragma once

#include "nodelet/init/probe.h"

#define HTTP_PROBE_ANSWER_MS_MAX 10000 /* Then that request is given up, and another is made. */

struct http_probe;
struct http_probe *http_probe_new(uint32_t port, const char *path, struct err *err);
bool http_probe_step(struct http_probe *probe); /* Free it once this is true. */
/* Of the latest answer; -1 if that was not HTTP or did not come; 0 if nothing has accepted a connection yet. */
int http_probe_status(const struct http_probe *probe);
void http_probe_watch(struct http_probe *probe, struct poller *poller);
void http_probe_free(struct http_probe *probe); /* Accepts NULL. */
