/* A flow is one connection that a guest has made, from its judgement to its end. Any of these may free it. */
#pragma once

#include "nodelet/gateway/dialer.h"

#define FLOW_HELLO_WAIT_MS 10000 /* For a client that must speak first. */
#define FLOW_NAME_WAIT_MS 1000   /* For one whose address the gateway does not know to say what it meant. */

enum stage { STAGE_NAMING, STAGE_HELLO, STAGE_DIALING, STAGE_PASSING, STAGE_INTERCEPTED };

struct flow {
    TAILQ_ENTRY(flow) link;
    bool is_throttled;

    /* Private. */
    struct guest *guest;
    enum stage stage;
    char name[HOST_CHARS_MAX + 1];
    char claim[HOST_CHARS_MAX + 1]; /* On a connection to a bare address: the name that it last asked for. */
    struct address address;
    struct target target;
    struct verdict verdict;
    char *sentence; /* Of the verdict, if that is ours. */
    uint64_t began_ms;
    bool is_counted, has_acknowledged, is_kept_alive, has_ended_up, has_ended_down;
    struct port *inside, *outside;
    struct dialer *dialer;
    struct inspector inspector;
    struct lane up, down;
    struct intercept *intercept;
};

void flow_start(struct guest *guest, int fd); /* Takes the socket. */
void flow_judge_again(struct flow *flow);
void flow_resume(struct flow *flow); /* If it is throttled. */
void flow_tick(struct flow *flow);
void flow_cut(struct flow *flow);
