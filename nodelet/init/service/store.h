/* The definitions on the workspace's disk, one file each. The tenant's root can put anything there, so reading opens
 * only small regular files, and a change, which waits for the disk, is made by a child. */
#pragma once

#include "common/base/map.h"
#include "nodelet/init/poller.h"
#include "nodelet/init/service/definition.h"

#define STORE_DIR "/etc/bothy/services"
#define STORE_SUFFIX ".service"
#define STORE_ENTRIES_MAX 4096 /* Any more in the directory are not looked at. */

/* Makes each name that has a file a key of the map. Its values mean nothing. A missing directory has no names. */
int store_list(struct map *names, struct err *err);
/* The error names the file. */
ServiceSpec *store_read(const char *name, bool *ret_enabled, struct err *err);

/* One change to one file. It is whole and durable when it succeeds, and goes on if it is freed. */
struct store_job;
struct store_job *store_write(const char *name, const ServiceSpec *spec, bool enabled);
struct store_job *store_remove(const char *name);
void store_job_watch(struct store_job *job, struct poller *poller);
int store_job_step(struct store_job *job, struct err *err); /* 1 when it has succeeded, 0 so far, or -1. */
void store_job_free(struct store_job *job);                 /* Accepts NULL. */
