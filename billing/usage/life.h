/* A life says whose some usage is, and of what. */
#pragma once

#include "bothy/internal/v1/record.pb-c.h"
#include "proto/wire/selection.h"

typedef Bothy__Internal__V1__Life Life;
typedef Bothy__Internal__V1__Placement Placement;
#define LIFE_KIND(name) BOTHY__INTERNAL__V1__LIFE_KIND__LIFE_KIND_##name
#define LIFE_STATE(name) BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_##name

/* Whether it has all that storing and exporting rely on, and names that can be part of a key or a path. */
bool life_is_valid(const Life *life);
static inline bool life_is_span(const Life *life) { return life->span_id[0]; }
/* Rather than a volume's or an artifact's. */
static inline bool life_is_of_a_workspace(const Life *life) { return life->kind <= LIFE_KIND(SNAPSHOTS); }
bool life_is_selected(const Life *life, const Selection *selection);

const char *life_kind_word(const Life *life);  /* "workspace", "sandbox", "snapshots", "volume" or "artifact" */
const char *life_state_word(const Life *life); /* "running", "asleep", "stopped" or "stored" */
