#include "nodelet/calls/manner.h"

#include "nodelet/calls/messages.h"

#define BRIEF MANNER_SILENCE_MS_MAX
#define LONG MANNER_LONG_SILENCE_MS_MAX

static const struct manner manners[METHOD_COUNT] = {
    [METHOD_PROCESS_EXEC] = { HOLD_COMMAND, BRIEF },
    [METHOD_PROCESS_START] = { HOLD_COMMAND, BRIEF },
    [METHOD_PROCESS_ATTACH] = { HOLD_COMMAND, BRIEF },
    /* Start and Wait together are Run. Were this no activity, the workspace could sleep on what is being waited for. */
    [METHOD_PROCESS_WAIT] = { HOLD_COMMAND, MANNER_WAIT_MS_MAX + MANNER_TIMEOUT_SLACK_MS },
    [METHOD_PROCESS_LIST] = { HOLD_LOOK, BRIEF, .repeatable = true },
    [METHOD_PROCESS_READ] = { HOLD_LOOK, BRIEF, .repeatable = true },
    [METHOD_PROCESS_WRITE] = { HOLD_CALL, LONG },
    [METHOD_PROCESS_RESIZE] = { HOLD_CALL, BRIEF },
    [METHOD_PROCESS_SIGNAL] = { HOLD_CALL, BRIEF },

    [METHOD_SERVICE_CREATE] = { HOLD_CALL, LONG },
    [METHOD_SERVICE_START] = { HOLD_CALL, LONG },
    [METHOD_SERVICE_STOP] = { HOLD_CALL, LONG },
    [METHOD_SERVICE_DELETE] = { HOLD_CALL, LONG },
    [METHOD_SERVICE_LIST] = { HOLD_LOOK, BRIEF, .repeatable = true },
    [METHOD_SERVICE_GET] = { HOLD_LOOK, BRIEF, .repeatable = true },
    [METHOD_SERVICE_READ] = { HOLD_LOOK, BRIEF, .repeatable = true },

    [METHOD_FILE_READ] = { HOLD_CALL, BRIEF },
    [METHOD_FILE_WRITE] = { HOLD_CALL, LONG },
    [METHOD_FILE_STAT] = { HOLD_CALL, BRIEF },
    [METHOD_FILE_LIST] = { HOLD_CALL, BRIEF },
    [METHOD_FILE_MAKE_DIRECTORY] = { HOLD_CALL, BRIEF },
    [METHOD_FILE_MOVE] = { HOLD_CALL, LONG },
    [METHOD_FILE_REMOVE] = { HOLD_CALL, LONG },
    [METHOD_FILE_SEARCH] = { HOLD_CALL, BRIEF },
    [METHOD_FILE_WATCH] = { HOLD_CALL, BRIEF },
    [METHOD_FILE_UPLOAD_TAR] = { HOLD_CALL, LONG },
    [METHOD_FILE_DOWNLOAD_TAR] = { HOLD_CALL, BRIEF },
    [METHOD_FILE_UPLOAD] = { HOLD_CALL, LONG },
    [METHOD_FILE_DOWNLOAD] = { HOLD_CALL, BRIEF },
};

const struct manner *manner_of(enum method_id method) { return manners[method].use ? &manners[method] : NULL; }

static enum phase phase_of_output(enum phase phase, const OutputEvent *event) {
    if (event->event_case == OUTPUT_EVENT(ATTACHED))
        return event->attached->kind == BOTHY__V1__PROCESS_KIND__PROCESS_KIND_FOREGROUND ? PHASE_COMMAND : PHASE_ASKING;
    if (phase == PHASE_COMMAND) return phase;
    return event->event_case == OUTPUT_EVENT(_NOT_SET) ? PHASE_FOLLOWING : PHASE_ASKING;
}

enum phase manner_phase(enum method_id method, enum phase phase, const void *response) {
    if (method == METHOD_PROCESS_EXEC) return PHASE_COMMAND;
    if (method == METHOD_FILE_WATCH) return PHASE_FOLLOWING;
    return reads_output(method) ? phase_of_output(phase, response) : phase;
}
