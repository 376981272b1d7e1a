/* Where the edge's calls arrive. */
#pragma once

#include "nodelet/calls/line.h"

struct served {
    struct workspaces *workspaces;
    struct lines *lines;
};

/* Takes the server's end; the context is a struct served. Every call ends soon after it is cancelled. */
void serve_call(void *served, struct call *call);
