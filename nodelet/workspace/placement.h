/* Placements: what a node relies on in one, and the record that it stores of one. */
#pragma once

#include "nodelet/container/container.h"
#include "nodelet/ending/blame.h"
#include "proto/wire/message.h"

typedef Bothy__Internal__V1__Placement Placement;

/* An id becomes the name of files and cgroups. */
int placement_check_id(const char *id, struct err *err);
int placement_check(const Placement *placement, bool sandbox, struct err *err);
static inline bool placement_has_moved(uint64_t generation) { return (uint32_t)generation > 1; }
bool placement_same_attachments(const Placement *a, const Placement *b);
struct container_limits placement_limits(const Placement *placement);
/* Its limits beside what has been counted against them by that time. Init learns its limits only from this. */
Pressure placement_pressure(const Placement *placement, uint64_t monotonic_us, struct container_pressure counted);
/* What its container is called inside. The caller frees it. */
char *placement_hostname(const Placement *placement);

/* A record is one byte of format version, then the Placement as protobuf. */
void placement_record_pack(const Placement *placement, struct buf *out);
/* The caller frees it with message_free. ERR_UNSUPPORTED_VERSION if another release wrote it. */
Placement *placement_record_unpack(struct slice record, struct err *err);
