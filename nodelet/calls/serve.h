/* Where the edge's calls arrive. */
#pragma once

#include "nodelet/calls/line.h"
#include "nodelet/tree/turns.h"

struct served {
    struct workspaces *workspaces;
    struct lines *lines;
    struct turns turns;
};

/* Takes the server's end; the context is a struct served. Every call ends soon after it is cancelled. */
void serve_call(void *served, struct call *call);
