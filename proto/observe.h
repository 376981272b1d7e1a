/* Counts and logs the calls that a program has answered. The edge gives each request an id, which every program that
 * has a part in it logs. Threads: any. */
#pragma once

#include "proto/call.h"

#define REQUEST_ID_CHARS_MAX 64

call_end_fn observe_call;
