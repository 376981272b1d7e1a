/* The operator's HTTP proxy, through which connections go by CONNECT. */
#pragma once

#include "proto/egress/rule.h"

/* A zeroed one is no proxy. */
struct chain {
    char *host;
    uint16_t port;
    char *authorization; /* The whole line, or "". */
    bool by_name;        /* The proxy looks names up, so it must keep closed addresses closed. */
};

/* The two settings. `url` may be "". */
int chain_parse(const char *url, const char *target, struct chain *chain, struct err *err);
void chain_free(struct chain *chain);

/* On a socket that has just connected to it. Returns -1 with errno set. */
int chain_ask(const struct chain *chain, int fd, struct target target);
/* Reads the answer's head and no more. Its status, 0 while it is incomplete, or -1 if it never will be. */
int chain_read_status(int fd);
