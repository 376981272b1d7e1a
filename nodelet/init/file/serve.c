#include "nodelet/init/file/serve.h"

#include "common/base/clock.h"
#include "nodelet/init/child.h"
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/user.h"

#include <errno.h>
#include <linux/capability.h>
#include <malloc.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* What a transfer may leave unwritten is a share of the container's memory. */
#define WINDOW_SHARE 8
#define WINDOW_BYTES_MIN (2 * MIB)
#define WINDOW_BYTES_MAX (64 * MIB)
/* A crafted expression or archive could make a library take any amount. This is on top of what init had. */
#define CALL_MEMORY_BYTES_MAX (48 * MIB)

static file_handler_fn *const handlers[METHOD_COUNT] = {
    [METHOD_FILE_READ] = file_read,
    [METHOD_FILE_WRITE] = file_write,
    [METHOD_FILE_STAT] = file_stat,
    [METHOD_FILE_LIST] = file_list,
    [METHOD_FILE_MAKE_DIRECTORY] = file_make_directory,
    [METHOD_FILE_MOVE] = file_move,
    [METHOD_FILE_REMOVE] = file_remove,
    [METHOD_FILE_SEARCH] = file_search,
    [METHOD_FILE_WATCH] = file_watch,
    [METHOD_FILE_UPLOAD_TAR] = file_upload_tar,
    [METHOD_FILE_DOWNLOAD_TAR] = file_download_tar,
    [METHOD_FILE_UPLOAD] = file_upload,
    [METHOD_FILE_DOWNLOAD] = file_download,
};

static volatile sig_atomic_t terminated;

/* To the handler it looks like a cancelled call, so it leaves no draft behind. */
static void on_termination(int number) {
    int cause = errno;
    terminated = true;
    (void)shutdown(CHILD_KEPT_FD, SHUT_RD);
    errno = cause;
}

/* With init's right to trace, a call as root could reach init's memory and spool through /proc/1. */
static int give_up_tracing(struct err *err) {
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, sets) == 0) {
        sets[0].effective &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
        sets[0].permitted &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
        if (syscall(SYS_capset, &header, sets) == 0) return 0;
    }
    return err_set(err, ERR_INTERNAL, errno, "cannot drop a capability");
}

static void bound_memory(void) {
    struct mallinfo2 inherited = mallinfo2();
    rlim_t bytes = inherited.arena + inherited.hblkhd + CALL_MEMORY_BYTES_MAX;
    (void)setrlimit(RLIMIT_DATA, &(struct rlimit){ bytes, bytes });
}

static int run(struct file_job *job, enum user_role role, struct err *err) {
    scoped(drop_message) void *request = NULL;
    int rc = file_job_receive(job, &request, err);
    if (rc == 0) return err_set(err, ERR_INVALID_ARGUMENT, 0, "the call ended before its first message");
    if (rc > 0 && message_get_number(request, "override_permissions")) role = USER_FOR_FILES_OWNED;
    struct user user;
    if (rc < 0 || give_up_tracing(err) < 0 || user_resolve(message_get_string(request, "user"), &user, err) < 0 ||
        user_assume(&user, role, err) < 0)
        return -1;
    return handlers[job->method->id](job, request, err);
}

static struct flush_policy policy_for(const Bothy__Internal__V1__CallHeader *header) {
    uint64_t share_bytes = header->pressure ? header->pressure->memory_limit_bytes / WINDOW_SHARE : 0;
    /* A sandbox's inputs need no commit: nothing there outlasts a power cut. */
    return (struct flush_policy){ .durable = !header->override_permissions,
                                  .window_bytes = MIN(MAX(share_bytes, WINDOW_BYTES_MIN), WINDOW_BYTES_MAX) };
}

static void conclude(struct peer *peer, int rc, struct err *err) {
    if (rc < 0 && terminated) {
        peer->gone = false;
        err_set(err, ERR_ABORTED, 0, "the call was cut short, because the workspace's processes were told to end");
    }
    frame_append_close(&peer->out, rc < 0 ? err : NULL);
    /* Closing before the FINISH would fail the nodelet's writes, perhaps before it has read the result. */
    void *ignored;
    if (peer_drain(peer, err) == 0)
        while (!peer->finished && peer_await(peer, NULL, &ignored, err) > 0) continue;
}

int file_serve(struct peer *peer, enum method_id method, const Bothy__Internal__V1__CallHeader *header,
               struct err *err) {
    if (!handlers[method])
        return err_set(err, ERR_UNIMPLEMENTED, 0, "bothy-init does not answer %s",
                       method_name(method_get(method)).text);
    pid_t pid = child_fork(NULL, peer->port.fd, "the file call", err);
    if (pid != 0) return pid < 0 ? -1 : 0;

    peer->port.fd = CHILD_KEPT_FD;
    (void)prctl(PR_SET_NAME, "bothy-files");
    (void)sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_termination, .sa_flags = SA_RESTART }, NULL);
    child_offer_to_oom_killer();
    bound_memory();
    child_set_work_dir(header->workdir);
    struct file_job job = {
        .peer = peer, .method = method_get(method), .flush = policy_for(header), .sent_ms = clock_monotonic_ms()
    };
    conclude(peer, run(&job, header->override_permissions ? USER_FOR_FILES_OWNED : USER_FOR_FILES, err), err);
    _exit(0);
}
