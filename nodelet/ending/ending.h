/* How a command ended, as plain facts, and as the API tells it. Pure. */
#pragma once

#include "nodelet/ending/allowance.h"
#include "proto/wire/method.h"

#define EXIT_CODE_OVERRUN 124
#define EXIT_CODE_SIGNAL_BASE 128
#define ENDING_WORKSPACE_STOPPED ERR_WORKSPACE_NOT_RUNNING /* As an interruption it has a name of its own. */

struct ending {
    int exit_code;
    int signal;             /* That ended it, or 0. */
    enum err_reason reason; /* The limit that explains it, ERR_CANCELED, ENDING_WORKSPACE_STOPPED or ERR_NONE. */
    uint64_t limit, used;   /* In that limit's unit. For memory, `used` is the peak. */
};

struct ending ending_from_status(int wait_status);
/* What becomes of an ending once the command has been told to stop. Unchanged if there is no overrun. */
struct ending ending_after(struct ending ending, struct overrun overrun);
/* The same for ERR_CANCELED and ENDING_WORKSPACE_STOPPED. It is never a success. Unchanged for ERR_NONE. */
struct ending ending_cut_short(struct ending ending, enum err_reason cause);
/* False if no command could have ended so. The sentence is not read. */
bool ending_parse(const Bothy__V1__Exited *exited, struct ending *ret_ending);

struct ending_message {
    Bothy__V1__Exited exited;
    Bothy__V1__Interruption interruption;
    struct err sentence;
};
/* The result points into *room. */
Bothy__V1__Exited *ending_describe(struct ending ending, struct ending_message *room);
