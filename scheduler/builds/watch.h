/* BuildService/Watch. A step's log comes from memory while the step runs, and then from its blob. */
#pragma once

#include "scheduler/scheduler.h"
#include "scheduler/state/build.h"

call_handler_fn watch_handle;
void watch_wake(struct scheduler *scheduler, const char *build_key);
void watch_free_all(struct scheduler *scheduler);

/* As that caller may see them. Both are for message_free. */
Build *watch_show_build(const Build *build, const CallHeader *caller);
Bothy__V1__App *watch_show_app(const Bothy__V1__App *app, const CallHeader *caller); /* NULL for NULL. */
