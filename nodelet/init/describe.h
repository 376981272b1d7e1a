/* A process as the API tells it. */
#pragma once

#include "nodelet/init/process.h"

struct description {
    Bothy__V1__Process process;
    Google__Protobuf__Timestamp start_time, end_time;
    Bothy__V1__Terminal terminal;
    struct ending_message ending;
};

/* The result points into both. An end that is still unexplained is left out, unless `with_any_end`. */
Bothy__V1__Process *describe_process(const struct process *process, bool with_any_end, struct description *room);
