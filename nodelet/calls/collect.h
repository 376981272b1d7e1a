/* Run is Exec with its events collected into one answer. */
#pragma once

#include "proto/call.h"

#define COLLECT_STREAM_BYTES_MAX (1 * MIB)  /* Of stdout, and of stderr. The rest is counted and dropped. */
#define COLLECT_OUTPUTS_BYTES_MAX (8 * MIB) /* Of a sandbox's declared outputs, names included. More is an error. */

/* Takes the server's end of a Run, and returns that of the Exec which does its work, with the same header. */
struct call *collect_serve(struct call *run, enum method_id exec_method);
