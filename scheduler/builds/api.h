/* The methods of images, builds, triggers, environments and releases. Each takes the scheduler as its context. */
#pragma once

#include "scheduler/scheduler.h"
#include "scheduler/state/build.h"

call_handler_fn api_image_pull, api_image_import, api_image_capture, api_image_build;
call_handler_fn api_image_get, api_image_list, api_image_tag, api_image_delete;
call_handler_fn api_build_create, api_build_get, api_build_list, api_build_cancel, api_build_repeat;
call_handler_fn api_build_get_provenance, api_build_delete;
call_handler_fn api_trigger_create, api_trigger_list, api_trigger_delete;
call_handler_fn api_environment_set, api_environment_get, api_environment_list, api_environment_delete;
call_handler_fn api_release_create, api_release_approve, api_release_cancel, api_release_rollback;
call_handler_fn api_release_get, api_release_list;

/* Their callers have no token: a worker, and an edge that has had a push. */
call_handler_fn api_job_ask, api_push_deliver;

void api_reseal_triggers(struct scheduler *scheduler);

/* ---- What they share. These are in request.c. ---- */

/* The project that the caller means by that field's value. NULL once the call has been refused. */
char *request_project(struct call *call, const char *named);
/* Whether a List shows that project's things. */
bool request_lists(const struct call *call, const void *request, const char *project);
struct asker request_asker(const struct scheduler *scheduler, const struct call *call);
/* Answers with that message, or none, as the response's first field. A change is dispatched and saved first. */
void request_reply(struct scheduler *scheduler, struct call *call, const void *subject);
/* Checks the draft's source if it has one, and what the plan asks for; makes the build, and answers with it. */
void request_build(struct scheduler *scheduler, struct call *call, Build draft, BuildPlan plan);
