/* What one life of a container holds on the host, and the plain calls that acquire, recover and release it.
 * container.c runs them in order on the loop. Only life_release and life_make_disk wait for the disk, and so run on
 * another thread. */
#pragma once

#include "nodelet/container/cgroup/group.h"
#include "nodelet/container/host/registry.h"
#include "nodelet/container/spawner/client.h"

/* What the lives of one node share. */
struct host {
    struct registry registry;
    struct tree tree;
    struct pool pool;
    struct spawner spawner;
};

struct life {
    struct entry entry; /* A sandbox's `disk` is "" until it has one. */
    bool registered;
    int pidfd;                        /* Init's, if it was ever seen running. */
    pid_t init_pid;                   /* As the host sees it. After its end, it may be another's. */
    int named_fds[SPAWN_NAMED_FILES]; /* While it is blank. */
    uint64_t subvolume_id;
    int disk_usage_fd;
    struct group_counters counters;
    bool frozen, killed;
    clockid_t init_clock;                      /* Of its CPU time; 0 until it is first asked for. */
    uint64_t init_cpu_us, init_cpu_read_at_us; /* That clock, and the cgroup's when it was read. */
};

/* "tenant-TENANT", and "tenant-TENANT/NAME". The caller frees them. */
char *life_tenant_group(const char *tenant);
char *life_group(const struct life *life);

/* Whatever happens after these two, life_free is due. */
void life_init(struct life *life);
int life_describe(struct life *life, const struct container_spec *spec, struct err *err);

/* Gives a sandbox a new disk. */
int life_make_disk(const struct host *host, struct life *life, struct err *err);
/* Registers it, makes its cgroups and asks the spawner. Returns the socket on which the report will come. */
int life_launch(struct host *host, struct life *life, const struct container_spec *spec, struct err *err);
/* When that socket is readable. */
int life_confirm(const struct host *host, struct life *life, int report_fd, struct err *err);
/* For a blank one that runs, once its entry has the id and the record: makes that id its host name, which must be as
 * long as the old. `own_uts_fd` is the caller's own UTS namespace. */
int life_assign(const struct host *host, struct life *life, int own_uts_fd, struct err *err);
/* For one whose entry an earlier nodelet wrote. ERR_FILE_NOT_FOUND if too little is left of it to give a reading. */
int life_recover(const struct host *host, struct life *life, struct err *err);

/* These need one that has started, run on any thread, and fail with ERR_WORKSPACE_NOT_RUNNING after its end. */

/* Opens a file of its init's directory in the host's /proc. */
int life_open_proc(const struct life *life, const char *name, int flags, struct err *err);
/* Opens one of the tmpfs mounts that the spawner gave it, by its path from the container's root. */
int life_open_inside(const struct life *life, const char *path, int flags, struct err *err);
/* Rewrite the files of view.h. */
int life_show_memory(const struct host *host, const struct life *life, struct err *err);
int life_show_cores(const struct life *life, uint32_t cpu_millicores, struct err *err);

void life_kill(const struct life *life);
/* After that. Dying takes CPU time too: minutes, for a thousand processes under a small limit. This lifts the limit. */
void life_hasten_end(const struct host *host, const struct life *life);
/* Undoes all of the above, however far it got. If `keep_disk`, a sandbox's disk that is cheap to empty is emptied and
 * stays in entry.disk. On failure the entry stays too, for the next nodelet to try again. */
int life_release(const struct host *host, struct life *life, bool keep_disk, struct err *err);
void life_free(struct life *life); /* Only descriptors and memory. Fits scoped(). */
