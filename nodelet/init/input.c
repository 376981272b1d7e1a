#include "nodelet/init/input.h"

#include "common/base/text.h"
#include "nodelet/init/handlers.h"
#include "nodelet/init/init.h"

#include <signal.h>

#define ROOM_BYTES (64 * KIB)
/* Only a call's first message is taken without room, so it takes many calls to get here. */
#define INPUT_UNREAD_BYTES_MAX (16 * MIB)

bool input_has_room(const struct process *process) {
    return !process->command || command_unread_input(process->command) < ROOM_BYTES;
}

int input_check_signal(int signal, struct err *err) {
    if (signal >= 0 && signal < NSIG) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "there is no signal %d; give a number from 1 to %d", signal, NSIG - 1);
}

static int refuse_bytes(const struct process *process, struct err *err) {
    return err_set(err, ERR_FAILED_PRECONDITION, 0,
                   "the stdin of process %s is closed; to write to a command, start it with `open_stdin`", process->id);
}

int input_give(struct processes *processes, struct process *process, struct input input, struct err *err) {
    struct terminal_size size;
    if (input_check_signal(input.signal, err) < 0 || terminal_read_size(input.terminal, &size, err) < 0) return -1;
    if (input.terminal && !process->terminal.columns)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "the command has no terminal to resize; start it with one");
    if (!process->command || process_has_ended(process)) return 0;
    if (input.bytes.len && process->stdin_ended) return refuse_bytes(process, err);
    if (input.bytes.len && command_unread_input(process->command) >= INPUT_UNREAD_BYTES_MAX)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                       "process %s has %s of input unread; send more once it has read that", process->id,
                       text_size(INPUT_UNREAD_BYTES_MAX).text);
    if (input.terminal) command_resize(process->command, process->terminal = size);
    command_give_input(process->command, input.bytes);
    process->stdin_bytes += input.bytes.len;
    process->stdin_ended |= input.ends;
    if (input.ends) command_end_input(process->command);
    if (input.signal) processes_signal(processes, process, input.signal);
    return 0;
}

static int refuse_ended(const struct process *process, struct err *err) {
    return err_set(err, ERR_PROCESS_ENDED, 0, "process %s has ended, with exit code %d", process->id,
                   process->ending.exit_code);
}

/* ---- Write. It holds nothing: the bytes are taken whole in one turn, once there is room. ---- */

static int step_write(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ProcessServiceWriteRequest *request = call->request;
    struct process *process = processes_find(&init->processes, request->process_id, err);
    if (!process) return -1;
    if (request->stdin.len) {
        if (process_has_ended(process)) return refuse_ended(process, err);
        if (!command_takes_input(process->command)) return refuse_bytes(process, err);
        if (!input_has_room(process)) return 0;
    }
    struct input input = { .bytes = slice_of_bytes(request->stdin), .ends = request->close_stdin };
    if (input_give(&init->processes, process, input, err) < 0) return -1;
    Bothy__V1__ProcessServiceWriteResponse response = BOTHY__V1__PROCESS_SERVICE_WRITE_RESPONSE__INIT;
    response.stdin_bytes = process->stdin_bytes;
    return call_reply(call, &response);
}

const struct handler write_handler = { .begin = step_write, .step = step_write };

static int resize(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ProcessServiceResizeRequest *request = call->request;
    if (!request->terminal) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`terminal` is absent; give the new size");
    struct process *process = processes_find(&init->processes, request->process_id, err);
    if (!process) return -1;
    if (process_has_ended(process)) return refuse_ended(process, err);
    if (input_give(&init->processes, process, (struct input){ .terminal = request->terminal }, err) < 0) return -1;
    return call_reply(call, &(Bothy__V1__ProcessServiceResizeResponse)BOTHY__V1__PROCESS_SERVICE_RESIZE_RESPONSE__INIT);
}

const struct handler resize_handler = { .begin = resize };
