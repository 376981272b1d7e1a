/* libbothy.so against the cluster that the environment names, through bothy.h alone. test_sdk_c.py runs it in an empty
 * directory, with a new tenant's token. */
#include "tests/unit/unit.h"

#include <bothy.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORKSPACE "sdk"
#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define SHELL(script, ...) BOTHY_OPTIONS(bothy_command, .argv = LIST("sh", "-c", script), __VA_ARGS__)

static struct bothy *client;
static struct bothy_error error;
static const void *last_result;

/* A result that lasts until the next. */
static const void *keep(const void *result) {
    if (!result) print_error("%s: %s\n", error.reason, error.message);
    assert_non_null(result);
    bothy_free(last_result);
    return last_result = result;
}

static void assert_fails(const void *result, const char *reason) {
    assert_null(result);
    assert_string_equal(error.reason, reason);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0 && fclose(file) == 0);
}

static void assert_file(const char *path, const char *expected) {
    char text[64] = "";
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    assert_true(fread(text, 1, sizeof text - 1, file) > 0 && fclose(file) == 0);
    assert_string_equal(text, expected);
}

static void a_workspace_is_found_as_it_was_made(void **state) {
    const struct bothy_workspace *workspace = keep(bothy_workspace_get(client, WORKSPACE, &error));
    assert_string_equal(workspace->state, "running");
    assert_int_equal(workspace->memory_bytes, 128 << 20);
    assert_string_equal(workspace->labels[0], "team=blue");
    assert_contains(bothy_json(workspace), "\"name\":\"" WORKSPACE "\"");
    const struct bothy_workspace_list *list = keep(bothy_workspace_list(client, NULL, &error));
    assert_int_equal(list->count, 1);
    assert_string_equal(list->items[0]->name, WORKSPACE);
    assert_fails(bothy_workspace_get(client, "absent", &error), "WORKSPACE_NOT_FOUND");
    assert_int_equal(error.code, 5);
}

static void a_unary_sandbox_takes_inputs_and_returns_outputs(void **state) {
    write_file("in.txt", "file ");
    const struct bothy_transfer inputs[] = { { "in.txt", "in" } },
                                outputs[] = { { "out.txt", "out" }, { "no.txt", "no" } };
    const struct bothy_result *result = keep(bothy_sandbox_run(
        client, BOTHY_OPTIONS(bothy_sandbox, .inputs = inputs, .input_count = 1, .outputs = outputs, .output_count = 2),
        SHELL("cat in - > out; printf 'a\\0b'; echo $A >&2; exit 3", .env = LIST("A=1"), .stdin_data = "stdin",
              .stdin_size = 5),
        &error));
    assert_int_equal(result->exit_code, 3);
    assert_int_equal(result->stdout_size, 3);
    assert_memory_equal(result->stdout_data, "a\0b", 4);
    assert_string_equal(result->stderr_data, "1\n");
    assert_string_equal(result->missing_outputs[0], "no");
    assert_null(result->missing_outputs[1]);
    assert_file("out.txt", "file stdin");
}

static void a_stream_without_a_destination_keeps_its_first_mib(void **state) {
    const struct bothy_result *result =
        keep(bothy_process_exec(client, WORKSPACE, SHELL("head -c 1048586 /dev/zero"), NULL, &error));
    assert_int_equal(result->stdout_size, 1 << 20);
    assert_int_equal(result->stdout_dropped_bytes, 10);
}

static void *cancel(void *context) {
    bothy_cancel(client);
    return NULL;
}

static int cancel_from_a_thread(void *context, const void *data, size_t size) {
    return pthread_create(context, NULL, cancel, NULL);
}

static void another_thread_can_cancel_and_the_client_goes_on(void **state) {
    pthread_t thread = 0;
    assert_fails(bothy_process_exec(client, WORKSPACE, SHELL("echo; sleep 600"),
                                    BOTHY_OPTIONS(bothy_streams, .on_stdout = cancel_from_a_thread, .context = &thread),
                                    &error),
                 "CANCELED");
    pthread_join(thread, NULL);
    const struct bothy_result *result = keep(bothy_process_run(client, WORKSPACE, SHELL("echo again"), &error));
    assert_string_equal(result->stdout_data, "again\n");
}

static void a_closed_pipe_is_an_error_and_no_signal(void **state) {
    int ends[2];
    assert_true(signal(SIGPIPE, SIG_DFL) != SIG_ERR && pipe(ends) == 0 && close(ends[0]) == 0);
    assert_fails(bothy_sandbox_exec(client, NULL, SHELL("echo"),
                                    BOTHY_OPTIONS(bothy_streams, .use_fds = BOTHY_STDOUT, .stdout_fd = ends[1]),
                                    &error),
                 "CANCELED");
    close(ends[1]);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGPIPE));
}

static void a_file_goes_there_and_back(void **state) {
    write_file("there.txt", "round trip");
    const struct bothy_copied *copied = keep(bothy_file_upload(
        client, BOTHY_OPTIONS(bothy_copy, .workspace = WORKSPACE, .local = "there.txt", .remote = "a/b"), &error));
    assert_int_equal(copied->content_bytes, 10);
    keep(bothy_file_download(
        client, BOTHY_OPTIONS(bothy_copy, .workspace = WORKSPACE, .local = "back.txt", .remote = "a/b"), &error));
    assert_file("back.txt", "round trip");
}

static void a_started_command_outlives_its_call(void **state) {
    const struct bothy_process *process = keep(bothy_process_start(client, WORKSPACE, SHELL("sleep 600"), &error));
    char script[32];
    (void)snprintf(script, sizeof script, "kill %u", process->pid);
    const struct bothy_result *result = keep(bothy_process_run(client, WORKSPACE, SHELL(script), &error));
    assert_int_equal(result->exit_code, 0);
}

static void any_unary_method_can_be_called_in_json(void **state) {
    const char *json = keep(bothy_call_json(client, "SandboxService/Run", "{\"argv\":[\"echo\",\"hi\"]}", &error));
    assert_contains(json, "\"stdout\":\"aGkK\"");
    json = keep(bothy_call_json(client, "/bothy.v1.NodeService/List", NULL, &error));
    assert_contains(json, "NODE_STATE_READY");
    assert_fails(bothy_call_json(client, "SandboxService/Exec", "{}", &error), "INVALID_ARGUMENT");
    assert_fails(bothy_call_json(client, "SandboxService/Dance", "{}", &error), "UNIMPLEMENTED");
}

static void an_idempotency_key_covers_one_call(void **state) {
    const struct bothy_container *small = BOTHY_OPTIONS(bothy_container, .memory_bytes = 64 << 20);
    char ids[3][32];
    for (int i = 0; i < 3; i++) {
        if (i < 2) bothy_set_idempotency_key(client, "only-once");
        const struct bothy_workspace *workspace = keep(bothy_workspace_create(client, NULL, small, &error));
        (void)snprintf(ids[i], sizeof ids[i], "%s", workspace->id);
    }
    assert_string_equal(ids[0], ids[1]);
    assert_string_not_equal(ids[1], ids[2]);
    for (int i = 1; i < 3; i++) assert_int_equal(bothy_workspace_delete(client, ids[i], &error), 0);
}

static void one_client_acts_for_a_tenant_and_then_as_it(void **state) {
    struct bothy *other = bothy_open(NULL, &error);
    const struct bothy_tenant *tenant =
        bothy_tenant_create(other,
                            BOTHY_OPTIONS(bothy_tenant_options, .external_id = "sdk checks", .create_key = true,
                                          .quota = BOTHY_OPTIONS(bothy_quota, .memory_bytes = 64 << 20)),
                            &error);
    assert_non_null(tenant);
    bothy_act_for(other, tenant->name);
    const struct bothy_project *project = keep(bothy_project_create(other, "p", &error));
    assert_string_equal(project->tenant, tenant->name);
    assert_fails(bothy_workspace_create(other, NULL, NULL, &error), "QUOTA_EXCEEDED");
    assert_true(error.retry_after_ms > 0);
    bothy_act_for(other, "");
    assert_fails(bothy_project_list(other, &error), "INVALID_ARGUMENT");
    assert_int_equal(error.retry_after_ms, 0);
    bothy_use_token(other, tenant->key->secret);
    const struct bothy_token *token = keep(bothy_token_identify(other, &error));
    assert_string_equal(token->id, tenant->key->id);
    assert_string_equal(token->secret, "");
    assert_fails(bothy_token_mint(other, BOTHY_OPTIONS(bothy_mint_options, .workspace = ""), &error),
                 "INVALID_ARGUMENT");
    assert_fails(bothy_tenant_update(other, tenant->name, NULL, &error), "INVALID_ARGUMENT");
    keep(bothy_tenant_delete(other, tenant->name, &error));
    bothy_free(tenant);
    bothy_close(other);
}

static void a_program_that_gives_its_token_ignores_the_tenant_variable(void **state) {
    assert_int_equal(setenv("BOTHY_TENANT", "default", 1), 0);
    struct bothy *other = bothy_open(BOTHY_OPTIONS(bothy_settings, .token = getenv("BOTHY_TOKEN")), &error);
    assert_int_equal(unsetenv("BOTHY_TENANT"), 0);
    const struct bothy_token *token = keep(bothy_token_identify(other, &error));
    assert_false(token->by_operator);
    bothy_close(other);
}

static int stop_at_the_workspace(void *seen, const struct bothy_event *event, const char *cursor) {
    if (!event) return 0;
    assert_string_equal(event->workspace, WORKSPACE);
    (void)snprintf(seen, 64, "%s", event->type);
    return 1;
}

static void a_callback_can_end_a_watch(void **state) {
    char seen[64] = "";
    const struct bothy_event_query *query =
        BOTHY_OPTIONS(bothy_event_query, .from_start = true, .workspace = WORKSPACE);
    assert_int_equal(bothy_event_watch(client, query, stop_at_the_workspace, seen, &error), -1);
    assert_string_equal(error.reason, "CANCELED");
    assert_string_equal(seen, "workspace.created");
}

static void an_interruption_has_its_figures(void **state) {
    const struct bothy_result *result =
        keep(bothy_process_run(client, WORKSPACE, SHELL("sleep 600", .timeout_ms = 50), &error));
    assert_string_equal(result->interruption, "DEADLINE_EXCEEDED");
    assert_int_equal(result->limit_ms, 50);
}

static void a_silent_server_is_given_up_on(void **state) {
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(fd >= 0 && bind(fd, &address, sizeof address) == 0 && listen(fd, 1) == 0 &&
                getsockname(fd, &address, &(socklen_t){ sizeof address }) == 0);
    char url[32];
    (void)snprintf(url, sizeof url, "https://localhost:%u", ntohs(address.sin_port));
    struct bothy *impatient = bothy_open(BOTHY_OPTIONS(bothy_settings, .url = url, .timeout_ms = 100), &error);
    assert_non_null(impatient);
    assert_fails(bothy_workspace_list(impatient, NULL, &error), "DEADLINE_EXCEEDED");
    bothy_close(impatient);
    close(fd);
}

static ptrdiff_t read_three_times(void *context, void *data, size_t size) {
    int *count = context;
    if (++*count > 3) return 0;
    *(char *)data = (char)('0' + *count);
    return 1;
}

static ptrdiff_t fail_the_second_read(void *context, void *data, size_t size) {
    return *(int *)context ? -1 : read_three_times(context, data, size);
}

static void note_progress(void *context, uint64_t done_bytes, uint64_t total_bytes) {
    (void)snprintf(context, 32, "%u of %u", (unsigned)done_bytes, (unsigned)total_bytes);
}

static void content_comes_from_memory_or_a_callback_that_may_fail(void **state) {
    char progress[32] = "";
    int count = 0;
    bothy_set_progress(client, note_progress, progress);
    keep(bothy_file_write(client, WORKSPACE, "f", NULL, BOTHY_OPTIONS(bothy_source, .data = "a\0b", .data_size = 3),
                          &error));
    bothy_set_progress(client, NULL, NULL);
    const struct bothy_file_info *info =
        keep(bothy_file_write(client, WORKSPACE, "f", BOTHY_OPTIONS(bothy_file_options, .append = true),
                              BOTHY_OPTIONS(bothy_source, .read = read_three_times, .context = &count), &error));
    assert_int_equal(info->size_bytes, 6);
    assert_string_equal(progress, "3 of 3");
    count = 0;
    assert_fails(bothy_file_write(client, WORKSPACE, "f", NULL,
                                  BOTHY_OPTIONS(bothy_source, .read = fail_the_second_read, .context = &count), &error),
                 "CANCELED");
    const struct bothy_file_content *content = keep(bothy_file_read(client, WORKSPACE, "f", NULL, NULL, &error));
    assert_int_equal(content->content_bytes, 6);
    assert_memory_equal(content->data, "a\0b123", 7);
    assert_string_equal(content->info->path, "/workspace/f");
}

static void a_file_call_refuses_what_is_not_for_it(void **state) {
    assert_fails(bothy_file_stat(client, WORKSPACE, ".", BOTHY_OPTIONS(bothy_file_options, .recursive = true), &error),
                 "INVALID_ARGUMENT");
    assert_contains(error.message, "recursive");
    assert_fails(bothy_file_download_tar(client, WORKSPACE, ".", NULL, NULL, &error), "INVALID_ARGUMENT");
    assert_fails(
        bothy_sandbox_run(client,
                          BOTHY_OPTIONS(bothy_sandbox, .container = BOTHY_OPTIONS(
                                                           bothy_container, .idle = BOTHY_OPTIONS(bothy_idle_policy))),
                          SHELL("true"), &error),
        "INVALID_ARGUMENT");
}

static void input_over_one_requests_limit_arrives_whole(void **state) {
    static const char zeros[(1 << 20) + 7];
    const struct bothy_process *process = bothy_process_start(
        client, WORKSPACE, BOTHY_OPTIONS(bothy_command, .shell = "wc -c", .open_stdin = true), &error);
    assert_non_null(process);
    const struct bothy_written *written = keep(bothy_process_write(
        client, WORKSPACE, process->id,
        BOTHY_OPTIONS(bothy_input, .data = zeros, .data_size = sizeof zeros, .close_stdin = true), &error));
    assert_int_equal(written->stdin_bytes, sizeof zeros);
    const struct bothy_result *result = keep(bothy_process_attach(client, WORKSPACE, process->id, NULL, NULL, &error));
    assert_string_equal(result->stdout_data, "1048583\n");
    assert_string_equal(result->process_id, process->id);
    bothy_free(process);
}

static int interrupt(void *context, const void *data, size_t size) {
    bothy_stream_signal(client, SIGINT);
    return 0;
}

static void a_callback_can_signal_its_command_and_no_later_one(void **state) {
    const struct bothy_streams *streams = BOTHY_OPTIONS(bothy_streams, .on_stdout = interrupt);
    const struct bothy_result *result = keep(bothy_process_exec(
        client, WORKSPACE, SHELL("trap 'echo bye; exit 7' INT; echo; while :; do sleep 0.01; done"), streams, &error));
    assert_int_equal(result->exit_code, 7);
    result = keep(bothy_process_exec(client, WORKSPACE, SHELL("sleep 0.1"), NULL, &error));
    assert_int_equal(result->exit_code, 0);
}

static void a_policy_that_was_read_can_be_given_back(void **state) {
    const struct bothy_workspace *workspace = keep(bothy_workspace_update(
        client, WORKSPACE,
        BOTHY_OPTIONS(bothy_container, .idle = BOTHY_OPTIONS(bothy_idle_policy, .sleep_after_ms = BOTHY_NEVER,
                                                             .stop_after_ms = 3600000)),
        &error));
    workspace = keep(bothy_workspace_update(
        client, WORKSPACE, BOTHY_OPTIONS(bothy_container, .idle = workspace->idle, .retention = workspace->retention),
        &error));
    assert_true(workspace->idle->sleep_after_ms == BOTHY_NEVER && workspace->idle->expire_after_ms == BOTHY_NEVER);
    assert_int_equal(workspace->idle->stop_after_ms, 3600000);
}

static void egress_that_was_read_can_be_given_back(void **state) {
    const struct bothy_secret_rule *const rules[] = { BOTHY_OPTIONS(bothy_secret_rule, .host = "api.test"), NULL };
    const struct bothy_secret *secret =
        keep(bothy_secret_set(client, "key", "hush", BOTHY_OPTIONS(bothy_secret_options, .rules = rules), &error));
    secret = keep(
        bothy_secret_set(client, "key", "hush", BOTHY_OPTIONS(bothy_secret_options, .rules = secret->rules), &error));
    assert_true(secret->version == 2 && strcmp(secret->env, "KEY") == 0);
    const struct bothy_egress_policy *policy =
        keep(bothy_egress_update(client, WORKSPACE, "add",
                                 BOTHY_OPTIONS(bothy_egress_policy, .secrets = LIST("key"), .connections = 7), &error));
    policy = keep(bothy_egress_update(client, WORKSPACE, "replace", policy, &error));
    assert_true(policy->connections == 7 && strcmp(policy->secrets[0], "key") == 0 && !policy->secrets[1]);
    assert_fails(bothy_egress_update(client, WORKSPACE, "merge", policy, &error), "INVALID_ARGUMENT");
    const struct bothy_egress_bound *bound = keep(bothy_egress_set_bound(
        client, NULL, BOTHY_OPTIONS(bothy_egress_bound, .allow = (const char *const[]){ NULL }), &error));
    bound = keep(bothy_egress_set_bound(client, NULL, bound, &error));
    assert_null(bound->allow[0]);
}

static void a_budget_and_a_cost_come_back_as_decimal_text(void **state) {
    const struct bothy_budget *budget =
        keep(bothy_budget_set(client, "b", "12.5",
                              BOTHY_OPTIONS(bothy_budget_options, .labels = LIST("team=blue"), .period = "day",
                                            .alert_percents = (const uint32_t[]){ 90, 0 }),
                              &error));
    assert_string_equal(budget->amount, "12.50");
    assert_string_equal(budget->labels[0], "team=blue");
    assert_memory_equal(budget->alert_percents, ((uint32_t[]){ 90, 100, 0 }), 3 * sizeof(uint32_t));
    assert_true(budget->end_time_us - budget->start_time_us == 86400000000);
    assert_int_equal(bothy_budget_delete(client, "b", &error), 0);
    const struct bothy_cost *cost =
        keep(bothy_usage_get_cost(client, BOTHY_OPTIONS(bothy_usage_query, .month = "2020-01"), &error));
    assert_string_equal(cost->amount, "0.00");
    assert_fails(bothy_invoice_get(client, "INV-999999", &error), "INVOICE_NOT_FOUND");
}

static void a_task_is_reviewed_and_rolled_back(void **state) {
    const struct bothy_task *task = keep(bothy_task_create(
        client, WORKSPACE, "It is done",
        BOTHY_OPTIONS(bothy_task_options, .scope = LIST("src"), .verify = "echo no; exit 3", .output_price = "1000000"),
        &error));
    char id[64];
    (void)snprintf(id, sizeof id, "%s", task->id);
    assert_string_equal(task->options->scope[0], "/workspace/src");
    keep(bothy_task_report_tokens(client, id, "m", (struct bothy_model_tokens){ .output = 2 }, &error));
    keep(bothy_task_finish(client, id, "", &error));
    task = keep(bothy_task_wait(client, id, &error));
    assert_true(task->report->exit_code == 3 && task->spend->reported_tokens->output == 2 && task->blockers[0]);
    assert_string_equal(task->spend->costs[0]->amount, "2");
    assert_fails(bothy_task_accept(client, id, &error), "TASK_BLOCKED");
    keep(bothy_comment_create(client, id, "Why?", BOTHY_OPTIONS(bothy_comment_options, .page = "/a"), &error));
    const struct bothy_comment_list *comments = keep(bothy_comment_list(client, id, &error));
    assert_string_equal(comments->items[0]->page, "/a");
    assert_fails(bothy_review_open_app(client, id, &error), "ROUTE_NOT_FOUND");
    assert_string_equal(((const struct bothy_task *)keep(bothy_task_rollback(client, id, &error)))->state,
                        "rolled_back");
}

static int set_up(void **state) {
    client = bothy_open(NULL, &error);
    assert_non_null(client);
    keep(bothy_workspace_create(client, WORKSPACE,
                                BOTHY_OPTIONS(bothy_container, .memory_bytes = 128 << 20, .labels = LIST("team=blue")),
                                &error));
    return 0;
}

static int tear_down(void **state) {
    int rc = bothy_workspace_delete(client, WORKSPACE, &error);
    bothy_free(last_result);
    bothy_close(client);
    return rc;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_workspace_is_found_as_it_was_made),
        cmocka_unit_test(a_unary_sandbox_takes_inputs_and_returns_outputs),
        cmocka_unit_test(a_stream_without_a_destination_keeps_its_first_mib),
        cmocka_unit_test(another_thread_can_cancel_and_the_client_goes_on),
        cmocka_unit_test(a_closed_pipe_is_an_error_and_no_signal),
        cmocka_unit_test(a_file_goes_there_and_back),
        cmocka_unit_test(a_started_command_outlives_its_call),
        cmocka_unit_test(any_unary_method_can_be_called_in_json),
        cmocka_unit_test(an_idempotency_key_covers_one_call),
        cmocka_unit_test(one_client_acts_for_a_tenant_and_then_as_it),
        cmocka_unit_test(a_program_that_gives_its_token_ignores_the_tenant_variable),
        cmocka_unit_test(a_callback_can_end_a_watch),
        cmocka_unit_test(an_interruption_has_its_figures),
        cmocka_unit_test(a_silent_server_is_given_up_on),
        cmocka_unit_test(content_comes_from_memory_or_a_callback_that_may_fail),
        cmocka_unit_test(a_file_call_refuses_what_is_not_for_it),
        cmocka_unit_test(input_over_one_requests_limit_arrives_whole),
        cmocka_unit_test(a_callback_can_signal_its_command_and_no_later_one),
        cmocka_unit_test(a_policy_that_was_read_can_be_given_back),
        cmocka_unit_test(egress_that_was_read_can_be_given_back),
        cmocka_unit_test(a_budget_and_a_cost_come_back_as_decimal_text),
        cmocka_unit_test(a_task_is_reviewed_and_rolled_back),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
