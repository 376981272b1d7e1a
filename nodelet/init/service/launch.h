/* From a service's spec and the workspace's defaults to one run. */
#pragma once

#include "nodelet/init/process.h"
#include "nodelet/init/service/definition.h"

/* As processes_start. The output goes to the log of that name. */
struct process *launch(struct processes *processes, const Bothy__Internal__V1__InitServiceBootRequest *defaults,
                       const char *name, const ServiceSpec *spec, struct err *err);
