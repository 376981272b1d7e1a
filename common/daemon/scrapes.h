/* Answers Prometheus: GET /metrics, in plain HTTP. */
#pragma once

#include "common/net/server.h"

struct http_server *scrapes_listen(struct loop *loop, const char *program, const char *address, struct err *err);
