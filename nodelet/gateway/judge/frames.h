/* The inspector's reader of cleartext HTTP/2. It keeps no frame: only header blocks are looked at, as they pass. */
#pragma once

#include "nodelet/gateway/judge/inspect.h"

#define HTTP2_PREFACE_START "PRI * HTTP/"

/* For what follows HTTP2_PREFACE_START. */
struct frame_reader *frame_reader_new(void);
void frame_reader_free(struct frame_reader *reader);
/* As inspect(), for each `:authority` and `host`. */
bool frames_read(const struct inspector *inspector, struct slice bytes);
