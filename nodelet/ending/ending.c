#include "nodelet/ending/ending.h"

#include "common/base/text.h"

#include <signal.h>
#include <sys/wait.h>

#define SIGNALED "SIGNALED"
#define WORKSPACE_STOPPED "WORKSPACE_STOPPED"

struct ending ending_from_status(int wait_status) {
    if (!WIFSIGNALED(wait_status)) return (struct ending){ .exit_code = WEXITSTATUS(wait_status) };
    return (struct ending){ .exit_code = EXIT_CODE_SIGNAL_BASE + WTERMSIG(wait_status),
                            .signal = WTERMSIG(wait_status) };
}

struct ending ending_after(struct ending ending, struct overrun overrun) {
    if (!overrun.reason) return ending;
    /* One that exits by itself after that was answering our SIGTERM. */
    return (struct ending){ EXIT_CODE_OVERRUN, ending.signal ?: SIGTERM, overrun.reason, overrun.limit_ms,
                            overrun.used_ms };
}

struct ending ending_cut_short(struct ending ending, enum err_reason cause) {
    if (!cause) return ending;
    if (ending.exit_code == 0) return (struct ending){ EXIT_CODE_SIGNAL_BASE + SIGTERM, SIGTERM, cause };
    return (struct ending){ ending.exit_code, ending.signal, cause };
}

bool ending_parse(const Bothy__V1__Exited *exited, struct ending *ret_ending) {
    const Bothy__V1__Interruption *why = exited->interruption;
    *ret_ending = (struct ending){ .exit_code = exited->exit_code };
    if (exited->exit_code < 0 || exited->exit_code > UINT8_MAX) return false;
    if (!why) return true;
    if (exited->exit_code == 0 || why->signal < 0 || why->signal >= NSIG) return false;
    ret_ending->signal = why->signal;
    if (text_equal(why->reason, SIGNALED)) return why->signal > 0;
    if (text_equal(why->reason, WORKSPACE_STOPPED)) {
        ret_ending->reason = ENDING_WORKSPACE_STOPPED;
        return true;
    }
    ret_ending->reason = err_reason_from_wire(why->reason, CODE_INTERNAL);
    ret_ending->limit = why->limit_ms ?: why->limit_bytes ?: why->limit_processes;
    ret_ending->used = why->used_ms ?: why->peak_bytes;
    switch (ret_ending->reason) {
    case ERR_DEADLINE_EXCEEDED:
    case ERR_CPU_TIME_EXCEEDED: return exited->exit_code == EXIT_CODE_OVERRUN;
    case ERR_CANCELED: return !ret_ending->limit && !ret_ending->used;
    case ERR_OUT_OF_MEMORY:
    case ERR_TOO_MANY_PROCESSES:
    case ERR_DISK_FULL:
    case ERR_SHM_FULL: return true;
    default: return false;
    }
}

static void write_sentence(struct ending ending, struct err *out) {
    double limit_s = (double)ending.limit / 1000, used_s = (double)ending.used / 1000;
    struct short_text limit = text_size(ending.limit);
    const char *signal = sigabbrev_np(ending.signal);
#define SAY(...) return err_fill(out, ending.reason ?: ERR_ABORTED, 0, __VA_ARGS__)
    switch (ending.reason) {
    case ERR_DEADLINE_EXCEEDED: SAY("the command was stopped at its timeout of %.10gs; give it a longer one", limit_s);
    case ERR_CPU_TIME_EXCEEDED:
        SAY("the command was stopped at its limit of CPU time (limit %.10gs, used %.10gs); give it a higher one",
            limit_s, used_s);
    case ERR_OUT_OF_MEMORY:
        SAY("the container ran out of memory (limit %s, peak %s) and the kernel killed a process; ask for more memory",
            limit.text, text_size(ending.used).text);
    case ERR_TOO_MANY_PROCESSES:
        SAY("the container reached its limit of processes and threads (limit %ju) while the command ran; start fewer, "
            "or ask for a higher limit",
            (uintmax_t)ending.limit);
    case ERR_DISK_FULL:
        if (!ending.limit)
            SAY("a volume, a cache or the disk ran out of space while the command ran; remove some files, or ask for "
                "more room");
        SAY("the disk ran out of space (limit %s) while the command ran; remove some files, or ask for a larger disk",
            limit.text);
    case ERR_SHM_FULL:
        SAY("/dev/shm ran out of space (limit %s) while the command ran; remove some files there, or ask for a larger "
            "/dev/shm",
            limit.text);
    case ERR_CANCELED: SAY("the command was cancelled, or its client went away and did not come back in time");
    case ENDING_WORKSPACE_STOPPED: SAY("the command ended because its workspace stopped; run it again");
    default:
        if (signal) SAY("the command was ended by SIG%s (%s)", signal, sigdescr_np(ending.signal));
        SAY("the command was ended by signal %d", ending.signal);
    }
#undef SAY
}

static const char *reason_name(enum err_reason reason) {
    return !reason ? SIGNALED : reason == ENDING_WORKSPACE_STOPPED ? WORKSPACE_STOPPED : err_reason_name(reason);
}

Bothy__V1__Exited *ending_describe(struct ending ending, struct ending_message *room) {
    *room = (struct ending_message){ BOTHY__V1__EXITED__INIT, BOTHY__V1__INTERRUPTION__INIT };
    room->exited.exit_code = ending.exit_code;
    if (!ending.reason && !ending.signal) return &room->exited;
    Bothy__V1__Interruption *why = room->exited.interruption = &room->interruption;
    write_sentence(ending, &room->sentence);
    why->reason = (char *)reason_name(ending.reason);
    why->message = room->sentence.text;
    why->signal = ending.signal;
    if (ending.reason == ERR_DEADLINE_EXCEEDED || ending.reason == ERR_CPU_TIME_EXCEEDED) {
        why->limit_ms = ending.limit;
        why->used_ms = ending.used;
    } else if (ending.reason == ERR_TOO_MANY_PROCESSES) {
        why->limit_processes = (uint32_t)ending.limit;
    } else {
        why->limit_bytes = ending.limit;
        why->peak_bytes = ending.used;
    }
    return &room->exited;
}
