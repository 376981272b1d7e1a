/* A hold is how a call uses a workspace or sandbox. It stays valid whatever happens to the workspace meanwhile.
 * A sandbox lasts until its last hold is released. Threads: the loop's only. */
#pragma once

#include "nodelet/container/disk.h"
#include "nodelet/workspace/workspaces.h"

/* How long a call waits for a workspace that is starting. */
#define HOLD_WAIT_MS_MAX 60000
/* From a start, for a port that a service's readiness check names; and for any other, if there are services. */
#define HOLD_SERVICE_PORT_WAIT_MS 30000
#define HOLD_OTHER_PORT_WAIT_MS 10000
#define HOLD_GRACE_MS_DEFAULT 5000
#define HOLD_GRACE_MS_MAX 60000

struct hold;

/* On the header's workspace, if the header's tenant owns it. */
struct hold *hold_new(struct workspaces *set, const CallHeader *header, struct err *err);
/* On a new sandbox, which does not start until hold_start_sandbox, but is reported gone either way. */
struct hold *hold_new_sandbox(struct workspaces *set, const Placement *grant, struct err *err);
struct hold *hold_copy(const struct hold *hold);
void hold_release(struct hold *hold);

/* What a call wants of its workspace. A new hold wants nothing, and changes nothing by being there. */
enum hold_use {
    /* The record and the disk only, as a snapshot does. */
    HOLD_NOTHING,
    /* An init that answers, to read status or output. One that is asleep or stopped stays so as users see it, runs no
     * service that it did not, and keeps its deadline. */
    HOLD_LOOK,
    /* Activity: these wake or start the workspace, and keep it awake until the hold rests or is released. */
    HOLD_COMMAND,
    HOLD_CALL,
    HOLD_HTTP_REQUEST,
    HOLD_START, /* By hold_start. */
};
/* Before hold_ready, and again after a rest. `detail` is for Activity, and is copied. Nothing changes for a sandbox.
 * Once hold_ready has given 1, a Sleep or a Stop wins over the hold, until this is called again. */
void hold_use(struct hold *hold, enum hold_use use, const char *detail);
/* The call stays open but silent, as a log that is followed does. The workspace may sleep under it, or stop, which ends
 * its call to init. Whoever then hears from init says HOLD_LOOK until it has all been heard. */
void hold_rest(struct hold *hold);
bool hold_is_frozen(const struct hold *hold); /* So its init's silence means nothing. */

/* As hold_use, and it also starts one that was to stay stopped. */
void hold_start(struct hold *hold, const char *detail);
/* 1 once it is asleep or stopped, 0 to ask again at the next wake, or -1. */
int hold_sleep(struct hold *hold, struct err *err);
void hold_stop(struct hold *hold, uint64_t grace_ms, bool stay_stopped);
/* 1 once that stop is durable, though something may have woken the workspace since; 0 before; or -1. */
int hold_stopped(const struct hold *hold, struct err *err);

/* Ends the processes, makes the disk a copy of that snapshot (by id), and starts the workspace again unless it was
 * stopped. `done` runs once, from the loop, after that start; keep the hold until then. */
void hold_restore(struct hold *hold, const char *snapshot_id, disk_done_fn *done, void *ctx);
/* `done` runs once, from the loop, when the store has all that was written before or has failed to take it; unless the
 * hold is released first. Once for each hold. */
void hold_save(struct hold *hold, bool with_volumes, disk_done_fn *done, void *ctx);
struct snapshots *hold_snapshots(const struct hold *hold);

/* `wake` runs from the loop whenever hold_ready or hold_is_frozen may have a new answer. Set it before asking. */
void hold_watch(struct hold *hold, loop_fn *wake, void *ctx);
void hold_start_sandbox(struct hold *hold);
/* 1 if its use can begin, 0 if that is on its way, or -1 if it is not, or has taken too long. A hold that wants nothing
 * or rests gets 1 while there is an init, frozen or not, and no stop has begun. */
int hold_ready(struct hold *hold, struct err *err);
int hold_check_budget(const struct hold *hold, struct err *err); /* ERR_OVER_BUDGET while a budget holds it. */

void hold_count_traffic(const struct hold *hold, uint64_t ingress_bytes, uint64_t egress_bytes);

const Placement *hold_placement(const struct hold *hold);
PlacementStatus hold_status(const struct hold *hold); /* As workspaces_status. */
const struct image *hold_image(const struct hold *hold, struct err *err);
const Charter *hold_charter(const struct hold *hold); /* As egress_charter. */
/* What it was denied in that span of wall time. They last until the next such call, or the loop goes on. */
size_t hold_denials(const struct hold *hold, int64_t start_us, int64_t end_us, Bothy__V1__Denial *out[DENIALS_MAX]);
size_t hold_contacts(const struct hold *hold, char *out[CONTACTS_MAX + 1]); /* As passage_contacts. */
/* What the kernel says about the container and its limits, in any state. Its kills never fall, even when the container
 * starts again, and after a death the peak is the last. It takes several system calls. */
Pressure hold_pressure(const struct hold *hold);
bool hold_is_deleted(const struct hold *hold); /* Or being deleted. */

/* These need hold_ready to have just given 1. */

/* The client's end of a call that init answers. It fails with UNAVAILABLE if the container ends. */
struct call *hold_call_init(struct hold *hold, enum method_id method, const CallHeader *header);
/* It has only just started, and one of its services may be about to listen there. */
bool hold_expects_port(const struct hold *hold, uint16_t port);
/* Kills the container. A workspace starts again as after its init's death, but for that reason, a static string. */
void hold_restart(struct hold *hold, const char *reason, const char *sentence);
struct container *hold_container(const struct hold *hold);
