/* How a command starts, and what happens to its input and output. */
#include "common/base/fs.h"
#include "tests/unit/nodelet/init/rig.h"

#include <sys/wait.h>

static void assert_refused(const struct outcome *outcome, enum err_reason reason, const char *text) {
    assert_err(&outcome->err, reason, text);
    assert_int_equal(outcome->pid, 0);
}

static void streams_are_exact_and_apart(void **state) {
    Bothy__V1__ProcessServiceExecRequest request =
        exec_request("user", SHELL("cat /dev/stdin >/dev/stdout; printf 'e\\377' >&2; exit 3"));
    request.stdin = bytes_of_slice(slice_of("a\0\r\n", 4));
    struct outcome *outcome = exec_run(&request);
    assert_true(outcome->pid > 1);
    assert_int_equal(outcome->exit_code, 3);
    assert_string_equal(outcome->interruption, "");
    assert_true(slice_equal(buf_slice(&outcome->stdout_bytes), slice_of("a\0\r\n", 4)));
    assert_string_equal(buf_cstr(&outcome->stderr_bytes), "e\xff");
}

static void command_starts_from_a_clean_state(void **state) {
    assert_string_equal(shell("id -u; id -G; pwd; umask; echo $HOME $USER $LOGNAME"),
                        "1000\n1000 50\n/workspace\n0022\n/home/user user user\n");
    assert_string_equal(shell("nice"), "0\n");
    assert_string_equal(shell("ls /proc/$$/fd"), "0\n1\n2\n");
    assert_string_equal(shell("test $(cut -d' ' -f6 /proc/$$/stat) = $$ && cat /proc/$$/oom_score_adj"), "1000\n");
    assert_string_not_equal(shell("cat /proc/$PPID/oom_score_adj"), "1000\n");
    Bothy__V1__ProcessServiceExecRequest request = exec_request("user", (char *[]){ "cat", "/proc/self/status", NULL });
    const char *status = buf_cstr(&exec_run(&request)->stdout_bytes);
    assert_contains(status, "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    assert_contains(status, "Uid:\t1000\t1000\t1000\t1000\n");
    assert_contains(status, "CapPrm:\t0000000000000000\n");
}

static void own_path_and_environment_are_used_as_bytes(void **state) {
    shell(
        "mkdir a b c c/tool && touch a/tool && printf '#!/bin/sh\\necho \"$1 $HOME $PWD\"' >b/tool && chmod +x b/tool");
    Bothy__V1__ProcessServiceExecRequest__EnvEntry path = BOTHY__V1__PROCESS_SERVICE_EXEC_REQUEST__ENV_ENTRY__INIT;
    Bothy__V1__ProcessServiceExecRequest__EnvEntry home = path;
    path.key = "PATH", path.value = "/absent:/workspace/c:/workspace/a:/workspace/b";
    home.key = "HOME", home.value = "\uEFFE";
    Bothy__V1__ProcessServiceExecRequest request = exec_request("user", (char *[]){ "tool", "\uEFFF", NULL });
    request.env = (Bothy__V1__ProcessServiceExecRequest__EnvEntry *[]){ &path, &home };
    request.n_env = 2;
    request.cwd = "c";
    assert_string_equal(buf_cstr(&exec_run(&request)->stdout_bytes), "\xff \xfe /workspace/c\n");
    path.value = "/workspace/a";
    assert_refused(exec_run(&request), ERR_COMMAND_NOT_EXECUTABLE, "/workspace/a/tool");
    path.key = "A=B";
    assert_refused(exec_run(&request), ERR_INVALID_ARGUMENT, "A=B");
}

static void failure_to_start_names_its_cause(void **state) {
    shell("touch plain; echo true >bare; echo '#!/absent' >orphan; chmod +x bare orphan; mkdir -m 0 shut");
    const struct {
        char *program, *cwd, *user;
        enum err_reason reason;
        const char *text;
    } cases[] = {
        { "absent", "", "", ERR_COMMAND_NOT_FOUND, "absent: it is not in PATH" },
        { "ls -l", "", "", ERR_COMMAND_NOT_FOUND, "a word of its own" },
        { "./absent", "", "", ERR_COMMAND_NOT_FOUND, "./absent: No such file" },
        { "./plain", "", "", ERR_COMMAND_NOT_EXECUTABLE, "chmod +x" },
        { "./bare", "", "", ERR_COMMAND_NOT_EXECUTABLE, "needs a #! line" },
        { "./orphan", "", "", ERR_COMMAND_NOT_EXECUTABLE, "interpreter" },
        { "/etc", "", "", ERR_COMMAND_NOT_EXECUTABLE, "it is a directory" },
        { "true", "/absent", "", ERR_FILE_NOT_FOUND, "working directory /absent" },
        { "true", "shut", "", ERR_FILE_ACCESS_DENIED, "/workspace/shut" },
        { "true", "", "ghost", ERR_USER_NOT_FOUND, "ghost" },
        { "", "", "", ERR_INVALID_ARGUMENT, "argv" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Bothy__V1__ProcessServiceExecRequest request =
            exec_request(cases[i].user, (char *[]){ cases[i].program, NULL });
        request.cwd = cases[i].cwd;
        assert_refused(exec_run(&request), cases[i].reason, cases[i].text);
    }
}

static void pipe_in_place_of_passwd_does_not_lock_root_out(void **state) {
    shell_as("root", "rm /etc/passwd && mkfifo /etc/passwd");
    assert_string_equal(shell_as("root", "echo $USER"), "root\n");
}

/* Another process sends, since the test must read meanwhile. */
static struct outcome *run_with_much_input(const char *script, size_t parts) {
    static uint8_t part[100000];
    Bothy__V1__ProcessServiceExecRequest request = exec_request("user", SHELL(script));
    struct client client = client_open(METHOD_PROCESS_EXEC, NULL);
    client_send(&client, &request);
    pid_t sender = fork();
    if (sender == 0) {
        request.stdin = bytes_of_slice(slice_of(part, sizeof part));
        for (size_t i = 0; i < parts; i++) {
            memset(part, (int)i, sizeof part);
            client_send(&client, &request);
        }
        client_finish(&client);
        _exit(0);
    }
    struct outcome *outcome = exec_collect(&client);
    int status = -1;
    assert_int_equal(waitpid(sender, &status, 0), sender);
    assert_int_equal(status, 0);
    return outcome;
}

static void input_and_output_flow_together(void **state) {
    struct outcome *outcome = run_with_much_input("cat", 200);
    assert_int_equal(outcome->stdout_bytes.len, 200 * 100000);
    for (size_t at = 0; at < outcome->stdout_bytes.len; at += 9973)
        assert_int_equal(outcome->stdout_bytes.ptr[at], at / 100000);
}

static void input_that_is_not_read_holds_nothing_up(void **state) {
    assert_int_equal(run_with_much_input("head -c 1", 50)->stdout_bytes.len, 1);
    assert_int_equal(run_with_much_input("exec <&-; seq 200000", 50)->stdout_bytes.len, 1288895);
}

static void client_that_does_not_read_holds_up_only_its_command(void **state) {
    Bothy__V1__ProcessServiceExecRequest request = exec_request("user", SHELL("seq 2000000; touch done"));
    struct client client = client_open(METHOD_PROCESS_EXEC, NULL);
    client_send(&client, &request);
    shell_until("grep -qs '(seq) S' /proc/*/stat");
    shell("sleep 0.2; test ! -e done");
    assert_int_equal(exec_collect(&client)->stdout_bytes.len, 14888896);
}

static void child_lives_on_and_may_still_write(void **state) {
    shell("mkfifo go");
    assert_string_equal(shell("(read x <go; seq 200000 && seq 200000 >&2 && touch survived) & echo hi"), "hi\n");
    shell("echo >go");
    shell_until("test -e survived");
}

static void many_commands_at_once_get_their_own_results(void **state) {
    struct client clients[40];
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        scoped(drop_mem) char *script = mem_printf("exit %zu", i);
        Bothy__V1__ProcessServiceExecRequest request = exec_request("user", SHELL(script));
        clients[i] = client_open(METHOD_PROCESS_EXEC, NULL);
        client_send(&clients[i], &request);
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++) assert_int_equal(exec_collect(&clients[i])->exit_code, i);
    shell_until("test $(ls /proc/1/fd | wc -l) -le 11"); /* Its own six here, and at most five for this call. */
}

static void bad_calls_are_refused_and_init_goes_on(void **state) {
    struct client client = client_open(METHOD_WORKSPACE_GET, NULL);
    assert_refused(exec_collect(&client), ERR_UNIMPLEMENTED, "WorkspaceService/Get");
    client = client_open(METHOD_PROCESS_EXEC, NULL);
    client_finish(&client);
    assert_refused(exec_collect(&client), ERR_INVALID_ARGUMENT, "before its first message");
    client = client_connect();
    assert_int_equal(fs_write_all(client.fd, slice_str("GET / HTTP/1.1\r\n")), 0);
    assert_refused(exec_collect(&client), ERR_MALFORMED, "unknown type");
    shell("true");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(streams_are_exact_and_apart),
        rig_test(command_starts_from_a_clean_state),
        rig_test(own_path_and_environment_are_used_as_bytes),
        rig_test(failure_to_start_names_its_cause),
        rig_test(pipe_in_place_of_passwd_does_not_lock_root_out),
        rig_test(input_and_output_flow_together),
        rig_test(input_that_is_not_read_holds_nothing_up),
        rig_test(client_that_does_not_read_holds_up_only_its_command),
        rig_test(child_lives_on_and_may_still_write),
        rig_test(many_commands_at_once_get_their_own_results),
        rig_test(bad_calls_are_refused_and_init_goes_on),
    };
    return RIG_GROUP(tests);
}
