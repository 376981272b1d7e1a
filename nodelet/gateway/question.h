/* What the gateway asks of its nodelet, which asks the scheduler: a signed identity, or a connection to a peer. */
#pragma once

#include "nodelet/gateway/gateway.h"

/* Embed it, with its task filled in. That runs when `done` has become true. */
struct question {
    struct task task;
    struct gateway *gateway; /* NULL until it is asked. */
    uint64_t number;
    bool done;
    struct err failure;
    Bothy__Internal__V1__CharterServiceSignResponse *identity;
    int fd;
};

void question_ask(struct question *question, struct gateway *gateway, Bothy__Internal__V1__Question asked);
void question_clear(struct question *question); /* In any state. It can then be asked again. */

void questions_answer(struct gateway *gateway, const Bothy__Internal__V1__Answer *answer, int *fd);
void questions_fail(struct gateway *gateway);
