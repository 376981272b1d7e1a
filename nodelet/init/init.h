/* All of init's state. Each turn of its loop reaps, then steps the commands, the processes, the services and the calls,
 * in that order. Whoever changes what an earlier one of those must act on calls poller_wake_now. */
#pragma once

#include "nodelet/init/call.h"
#include "nodelet/init/index.h"
#include "nodelet/init/process.h"

struct init {
    struct poller poller;
    struct calls calls;
    struct processes processes;
    struct index index;
    struct services *services;
};
