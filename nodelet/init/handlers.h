/* The handlers of this folder. See call.h. */
#pragma once

#include "nodelet/init/call.h"

extern const struct handler exec_handler, start_handler, attach_handler; /* exec.c */
extern const struct handler write_handler, resize_handler;               /* input.c */
extern const struct handler list_handler, read_handler, signal_handler;  /* query.c */
extern const struct handler wait_handler;
extern const struct handler shutdown_handler;
