#include "tools/cli/remote/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#define PROCESS_ID_BYTES_MAX 127
#define CANCEL_S_MAX 10

/* The pipe brings the command's id, and ends when the parent does. */
static _Noreturn void stand_guard(int fd, const struct args *args) {
    (void)setsid(); /* Out of reach of what kills the parent's whole group. */
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd < 0) _exit(EXIT_FAILURE);
    for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++) (void)dup2(null_fd, standard);
    char id[PROCESS_ID_BYTES_MAX + 2] = "";
    size_t len = 0;
    for (ssize_t got; (got = read(fd, id + len, sizeof id - 1 - len)) != 0; len += got > 0 ? (size_t)got : 0)
        if (got < 0 && errno != EINTR) _exit(EXIT_FAILURE);
    alarm(CANCEL_S_MAX);
    struct bothy *client = len ? session_open_client(args, NULL) : NULL;
    _exit(client && bothy_process_cancel(client, args->words[0], id, NULL) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static int tell_guard(void *context, const char *process_id, uint32_t pid) {
    const struct guard *guard = context;
    (void)!write(guard->fd, process_id, strnlen(process_id, PROCESS_ID_BYTES_MAX));
    return 0;
}

void guard_post(struct guard *guard, const struct args *args, struct bothy_streams *streams) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return;
    pid_t pid = fork();
    if (pid == 0) {
        drop_fd(&ends[1]);
        stand_guard(ends[0], args);
    }
    drop_fd(&ends[0]);
    if (pid < 0) {
        drop_fd(&ends[1]);
        return;
    }
    *guard = (struct guard){ pid, ends[1] };
    streams->on_started = tell_guard;
    streams->context = guard;
}

void guard_dismiss(struct guard *guard) {
    if (!guard->pid) return;
    (void)kill(guard->pid, SIGKILL);
    while (waitpid(guard->pid, NULL, 0) < 0 && errno == EINTR) continue;
    drop_fd(&guard->fd);
}
