#include "nodelet/tree/launch.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/container/host/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include <sys/mount.h>
#include <sys/wait.h>

static uint32_t cpu_limit_s(const struct tree_job *job) {
    return TREE_CPU_MS_BASE / 1000 + (uint32_t)(job->disk_bytes / TREE_DISK_BYTES_PER_CPU_S);
}

int tree_explain_silence(const struct tree_job *job, int wait_status, struct err *err) {
    int code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : TREE_EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
    if (code == TREE_EXIT_CPU) {
        err_set(err, ERR_CPU_TIME_EXCEEDED, 0,
                "the files took over %u seconds of CPU time; use fewer, or a workspace with a larger disk",
                cpu_limit_s(job));
    } else if (code == TREE_EXIT_MEMORY) {
        err_set(err, ERR_OUT_OF_MEMORY, 0, "the files took over %s of memory to work on; use fewer",
                text_size(tree_memory_bytes(job)).text);
    } else {
        err_set(err, ERR_UNAVAILABLE, 0, "bothy-tree ended with status %d before it had finished; try again", code);
        log_warn("%s", err->text);
    }
    return -1;
}

static int send_job(const struct tree_spec *spec, int control_fd, int stream_fd, struct err *err) {
    struct tree_job job = spec->job;
    job.version = TREE_JOB_VERSION;
    job.cpu_limit_s = cpu_limit_s(&job);
    if (job.layer_count > CONTAINER_LAYERS_MAX)
        return err_set(err, ERR_FAILED_PRECONDITION, 0, "the image has over %d layers", CONTAINER_LAYERS_MAX);
    scoped(spawn_fds_close) struct spawn_fds layers = { 0 };
    struct spawn_fds all = { .count = 1, .fd = { stream_fd } };
    for (uint32_t i = 0; i < job.disk_count; i++) all.fd[all.count++] = spec->disk_fds[i];
    for (uint32_t i = 0; i < job.layer_count; i++) {
        int fd = open_tree(AT_FDCWD, spec->layers[i], OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        if (fd < 0) return err_set(err, ERR_IMAGE_NOT_FOUND, errno, "cannot open the image's layer %u", i + 1);
        all.fd[all.count++] = layers.fd[layers.count++] = fd;
    }
    if (spawn_send(control_fd, &job, sizeof job, &all) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot give bothy-tree its job");
}

static int make_pair(int type, int *ret_ours, int *ret_theirs, struct err *err) {
    int pair[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, pair) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a socket for bothy-tree");
    *ret_ours = pair[0];
    *ret_theirs = pair[1];
    return 0;
}

int tree_launch(const struct tree_spec *spec, struct tree_process *ret_process, struct err *err) {
    scoped(drop_mem) char *dir = spec->program_dir ? mem_strdup(spec->program_dir) : fs_program_dir(err);
    scoped(drop_fd) int their_control = -1, our_control = -1, their_stream = -1, our_stream = -1;
    if (!dir || make_pair(SOCK_SEQPACKET, &our_control, &their_control, err) < 0 ||
        make_pair(SOCK_STREAM, &our_stream, &their_stream, err) < 0 ||
        send_job(spec, our_control, their_stream, err) < 0)
        return -1;
    scoped(drop_mem) char *path = mem_printf("%s/bothy-tree", dir);
    pid_t pid = tool_start((const char *[]){ path, NULL }, their_control, TREE_CONTROL_FD);
    if (pid < 0)
        return err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "cannot run %s (%s); install bothy's programs in one directory",
                       path, strerror(errno));
    *ret_process = (struct tree_process){ pid, take_fd(&our_control), take_fd(&our_stream) };
    return 0;
}
