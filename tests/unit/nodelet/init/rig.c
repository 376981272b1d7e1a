#include "tests/unit/nodelet/init/rig.h"

#include "common/base/fs.h"
#include "common/base/text.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#define PATIENCE_S 30

static struct {
    pid_t pid;
    int spool_fd;
    struct sockaddr_un address;
    socklen_t address_len;
    struct outcome outcome;
} rig;

#define must(call) ((call) < 0 ? (perror(#call), _exit(1)) : (void)0)

static void put_file(const char *path, const char *text) {
    scoped(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    must(fs_write_all(fd, slice_str(text)));
}

static void enter_new_root(void) {
    char options[64];
    (void)snprintf(options, sizeof options, "mode=755,size=%zu", RIG_DISK_BYTES);
    must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    must(mount("tmpfs", "/tmp", "tmpfs", 0, options));
    must(chdir("/tmp"));
    (void)umask(0);
    const char *directories[] = { "usr", "proc", "dev", "etc", "workspace" };
    for (size_t i = 0; i < COUNT_OF(directories); i++) must(mkdir(directories[i], 0755));
    must(chown("workspace", 1000, 1000));
    must(mount("/usr", "usr", NULL, MS_BIND, NULL));
    must(mount(NULL, "usr", NULL, MS_BIND | MS_REMOUNT | MS_RDONLY, NULL));
    must(mount("proc", "proc", "proc", 0, NULL));
    put_file("dev/null", "");
    must(mount("/dev/null", "dev/null", NULL, MS_BIND, NULL));
    const char *links[][2] = { { "usr/bin", "bin" },
                               { "usr/lib", "lib" },
                               { "usr/lib64", "lib64" },
                               { "/proc/self/fd/0", "dev/stdin" },
                               { "/proc/self/fd/1", "dev/stdout" } };
    for (size_t i = 0; i < COUNT_OF(links); i++) must(symlink(links[i][0], links[i][1]));
    put_file("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n");
    put_file("etc/group", "root:x:0:\nuser:x:1000:\nstaff:x:50:other,user\n");
    must(chroot("."));
}

static _Noreturn void become_init(const char *program, int listener_fd) {
    must(prctl(PR_SET_PDEATHSIG, SIGKILL));
    must(setsid());
    (void)setpriority(PRIO_PROCESS, 0, -1);
    int spool_fd = fcntl(rig.spool_fd, F_DUPFD_CLOEXEC, 6);
    must(dup2(listener_fd, 3));
    must(fcntl(3, F_SETFD, 0));
    must(dup2(spool_fd, 4)); /* Only so that nothing below lands there. */
    must(dup2(spool_fd, 5));
    int program_fd = open(program, O_PATH | O_CLOEXEC), null_fd = open("/dev/null", O_RDWR);
    must(program_fd);
    must(null_fd);
    enter_new_root();
    for (int fd = 0; fd < 3; fd++) must(dup2(null_fd, fd));
    must(close(4));
    (void)signal(SIGPIPE, SIG_IGN); /* Like the umask and null_fd, something that commands must not inherit. */
    (void)fexecve(program_fd, (char *[]){ "bothy-init", NULL }, (char *[]){ NULL });
    _exit(1);
}

static int start_init(void) {
    struct err err;
    scoped(drop_mem) char *here = fs_program_dir(&err);
    scoped(drop_mem) char *program = mem_printf("%s/../bin/bothy-init", here);
    scoped(drop_fd) int listener_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* Bound to no name, it is given a free abstract one. */
    struct sockaddr *address = (struct sockaddr *)&rig.address;
    rig.address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    rig.address_len = sizeof rig.address;
    if (listener_fd < 0 || bind(listener_fd, address, sizeof(sa_family_t)) < 0 || listen(listener_fd, 64) < 0 ||
        getsockname(listener_fd, address, &rig.address_len) < 0)
        return -1;
    rig.pid = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0);
    if (rig.pid == 0) become_init(program, listener_fd);
    return rig.pid < 0 ? -1 : 0;
}

int rig_start(void **state) {
    rig.spool_fd = memfd_create("spool", MFD_CLOEXEC);
    return rig.spool_fd < 0 ? -1 : start_init();
}

static void forget_outcome(void) {
    buf_free(&rig.outcome.stdout_bytes);
    buf_free(&rig.outcome.stderr_bytes);
    rig.outcome = (struct outcome){ .exit_code = -1 };
}

int rig_stop(void **state) {
    forget_outcome();
    drop_fd(&rig.spool_fd);
    if (waitpid(rig.pid, NULL, WNOHANG) != 0) return -1; /* No test may be the death of it. */
    return kill(rig.pid, SIGKILL) < 0 || waitpid(rig.pid, NULL, 0) < 0 ? -1 : 0;
}

void rig_restart(void) {
    assert_int_equal(kill(rig.pid, SIGKILL), 0);
    assert_int_equal(waitpid(rig.pid, NULL, 0), rig.pid);
    assert_int_equal(start_init(), 0);
}

int rig_spool_fd(void) { return rig.spool_fd; }

int rig_refuse(void) {
    (void)fputs("this test makes namespaces; run it as root\n", stderr);
    return 1;
}

struct client client_connect(void) {
    struct client client = { .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) };
    assert_true(client.fd >= 0);
    struct timeval patience = { .tv_sec = PATIENCE_S };
    assert_int_equal(setsockopt(client.fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), 0);
    assert_int_equal(connect(client.fd, (struct sockaddr *)&rig.address, rig.address_len), 0);
    return client;
}

static void send_frame(struct client *client, enum frame_type type, const void *message) {
    scoped(buf_free) struct buf out = { 0 };
    if (message)
        frame_append_message(&out, type, message);
    else
        frame_append(&out, type, slice_str(""));
    assert_int_equal(send(client->fd, out.ptr, out.len, MSG_NOSIGNAL), out.len);
}

struct client client_open(enum method_id method, const Bothy__Internal__V1__CallHeader *header) {
    static const Bothy__Internal__V1__CallHeader plain = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    struct client client = client_connect();
    client.method = method_get(method);
    struct method_path path = method_path(client.method);
    Bothy__Internal__V1__CallOpen open = call_open_describe(path.text, header ? header : &plain);
    send_frame(&client, FRAME_OPEN, &open);
    return client;
}

void client_send(struct client *client, const void *message) { send_frame(client, FRAME_MESSAGE, message); }

void client_finish(struct client *client) { send_frame(client, FRAME_FINISH, NULL); }

void *client_next(struct client *client, struct err *err) {
    struct frame frame;
    int rc;
    while ((rc = frame_parse(buf_slice(&client->in), MESSAGE_BYTES_MAX, &frame, err)) == 0) {
        ssize_t n = TEMP_FAILURE_RETRY(read(client->fd, buf_reserve(&client->in, 64 * KIB), 64 * KIB));
        assert_true(n > 0);
        client->in.len += (size_t)n;
    }
    assert_ok(rc, err);
    bool closing = frame.type == FRAME_CLOSE;
    scoped(drop_message) void *message = message_unpack(
        closing ? &bothy__internal__v1__call_result__descriptor : method_response(client->method), frame.body, err);
    assert_non_null(message);
    buf_consume(&client->in, FRAME_HEAD_BYTES + frame.body.len);
    if (!closing) return take_ptr(&message);
    *err = (struct err){ 0 };
    (void)call_result_to_err(message, err);
    return NULL;
}

void client_cancel(struct client *client) {
    assert_int_equal(shutdown(client->fd, SHUT_WR), 0);
    assert_int_equal(TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = client->fd }, 1, PATIENCE_S * 1000)), 1);
    client_close(client);
}

void client_close(struct client *client) {
    drop_fd(&client->fd);
    buf_free(&client->in);
}

Bothy__V1__ProcessServiceExecRequest exec_request(const char *user, char **argv) {
    Bothy__V1__ProcessServiceExecRequest request = BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__INIT;
    request.user = (char *)user;
    request.argv = argv;
    while (argv[request.n_argv]) request.n_argv++;
    return request;
}

static void note_event(struct outcome *outcome, const Bothy__V1__ProcessServiceExecResponse *event) {
    assert_int_equal(outcome->exit_code, -1);
    switch (event->event_case) {
    case BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_STARTED: outcome->pid = event->started->pid; return;
    case BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_STDOUT:
        return buf_append(&outcome->stdout_bytes, slice_of_bytes(event->stdout));
    case BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_STDERR:
        return buf_append(&outcome->stderr_bytes, slice_of_bytes(event->stderr));
    default:
        outcome->exit_code = event->exited->exit_code;
        if (!event->exited->interruption) return;
        outcome->signal = event->exited->interruption->signal;
        text_copy(outcome->interruption, event->exited->interruption->reason);
    }
}

struct outcome *exec_collect(struct client *client) {
    forget_outcome();
    for (void *event; (event = client_next(client, &rig.outcome.err)); message_free(event))
        note_event(&rig.outcome, event);
    client_close(client);
    return &rig.outcome;
}

struct outcome *exec_run(const Bothy__V1__ProcessServiceExecRequest *request) {
    struct client client = client_open(METHOD_PROCESS_EXEC, NULL);
    client_send(&client, request);
    client_finish(&client);
    return exec_collect(&client);
}

const char *shell_as(const char *user, const char *script) {
    Bothy__V1__ProcessServiceExecRequest request = exec_request(user, SHELL(script));
    struct outcome *outcome = exec_run(&request);
    if (outcome->exit_code != 0)
        fail_msg("%s: %d %s%s", script, outcome->exit_code, outcome->err.text, buf_cstr(&outcome->stderr_bytes));
    return buf_cstr(&outcome->stdout_bytes);
}

void shell_until(const char *script) {
    Bothy__V1__ProcessServiceExecRequest request = exec_request("root", SHELL(script));
    for (int tries = 0; exec_run(&request)->exit_code != 0; tries++) {
        if (tries == PATIENCE_S * 50) fail_msg("never true: %s", script);
        (void)usleep(20000);
    }
}
