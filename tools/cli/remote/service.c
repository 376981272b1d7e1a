/* `bothy service`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/program.h"

#define ONE_SERVICE TWO_WORDS("NAME SERVICE"), .audience = FOR_A_TENANT
/* clang-format off */
#define NO_WAIT_OPTION { "no-wait", NULL, "return when it has started, and not when it is ready", 0 }
/* clang-format on */

static int restart_from_args(const struct args *args, struct bothy_service_spec *spec, struct err *err) {
    const char *policy = args_value(args, "restart", "always");
    spec->restart = text_equal(policy, "on-failure") ? "on_failure" : policy;
    if (!text_equal(policy, "always") && !text_equal(policy, "never") && !text_equal(spec->restart, "on_failure"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--restart is \"%.60s\"; use always, on-failure or never", policy);
    if (!args_flag(args, "restart")) spec->restart = NULL;
    if (duration_from_args(args, "backoff", &spec->backoff_ms, err) < 0 ||
        duration_from_args(args, "max-backoff", &spec->max_backoff_ms, err) < 0)
        return -1;
    return args_number(args, "max-restarts", 1, UINT32_MAX, &spec->max_restarts, err);
}

static int create(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **env = args_values(args, "env");
    struct bothy_service_spec spec = { .size = sizeof spec,
                                       .argv = args->argv,
                                       .env = env,
                                       .shell = args_value(args, "shell", NULL),
                                       .cwd = args_value(args, "cwd", NULL),
                                       .user = args_value(args, "user", NULL),
                                       .ready_http_path = args_value(args, "ready-path", NULL),
                                       .ready_output_pattern = args_value(args, "ready-line", NULL) };
    struct err *err = session->err;
    if (restart_from_args(args, &spec, err) < 0 || port_from_args(args, "ready-port", &spec.ready_port, err) < 0 ||
        duration_from_args(args, "ready-timeout", &spec.ready_timeout_ms, err) < 0 ||
        duration_from_args(args, "grace", &spec.grace_period_ms, err) < 0 ||
        size_from_args(args, "keep-log", &spec.log_bytes, err) < 0)
        return -1;
    struct bothy_service_options options = { .size = sizeof options,
                                             .replace = args_flag(args, "replace"),
                                             .wait_ready = !args_flag(args, "no-wait") };
    const struct bothy_service *service =
        ASK(session, bothy_service_create, args->words[0], args->words[1], &spec, &options);
    if (service && !service->created && !args->json)
        output_note("bothy: that service was there already, and is %s", service->state);
    return session_show(session, service, NULL);
}

const struct command service_create_command = {
    .name = "service create",
    .summary = "keep a command running in a workspace",
    .details =
        "  bothy service create dev web --ready-port 8000 -- python -m http.server 8000\n\n"
        "It is restarted when it ends, and starts whenever the workspace does. This returns once all the\n"
        "--ready conditions hold; if the first run fails, it prints the end of the log, and the service stays.\n",
    .options =
        (const struct command_option[]){
            SHELL_OPTION,
            PLACE_OPTIONS,
            ENV_OPTION,
            { "restart", "POLICY", "always (the default), on-failure or never", 0 },
            { "backoff", "TIME", "the wait before a restart, which doubles each time (default 100ms)", 0 },
            { "max-backoff", "TIME", "the longest such wait (default 30s)", 0 },
            { "max-restarts", "N", "give up after so many in a row (default never)", 0 },
            { "ready-port", "PORT", "it is ready when this port accepts a connection", 0 },
            { "ready-path", "PATH", "and a GET of this path there succeeds", 0 },
            { "ready-line", "REGEX", "it is ready when a line of its output matches", 0 },
            { "ready-timeout", "TIME", "a run that is not ready by then has failed (default 1m)", 0 },
            { "grace", "TIME", "from SIGTERM to SIGKILL, when it is stopped (default 2s)", 0 },
            { "keep-log", "SIZE", "how much of its log is kept (default 8M)", 0 },
            { "replace", NULL, "if the name has another definition, stop that and use this one", 0 },
            NO_WAIT_OPTION,
            { 0 },
        },
    ONE_SERVICE,
    .takes_argv = true,
    .instead_of_argv = "shell",
    .call = create,
};

static char *command_of(const struct bothy_service_spec *spec) {
    return spec->shell[0] ? mem_strdup(spec->shell) : output_join(spec->argv, " ");
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_service *service = item;
    scoped(drop_mem) char *command = command_of(service->spec);
    table_add(table, "%s", service->name);
    table_add(table, "%s", service->state);
    table_add(table, "%u", service->restart_count);
    service->last_exited ? table_add(table, "%d", service->last_exited->exit_code) : table_add(table, "-");
    table_add(table, "%s", service->start_time_us ? age_text(service->start_time_us, clock_wall_us()).text : "");
    table_add(table, "%s", command);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_service_list, args->words[0]),
                        "NAME STATE RESTARTS EXIT AGE COMMAND", add_row);
}

const struct command service_ls_command = {
    .name = "service ls",
    .summary = "list a workspace's services",
    .details = "EXIT is that of the last run to end, and AGE that of the last to start. It wakes no workspace.\n",
    ONE_WORD("NAME"),
    .call = ls,
    .audience = FOR_A_TENANT,
};

static void print_spec(const struct bothy_service_spec *spec) {
    scoped(drop_mem) char *command = command_of(spec);
    output_field("command", "%s", command);
    output_field("user", "%s", spec->user);
    output_field("cwd", "%s", spec->cwd);
    for (const char *const *pair = spec->env; *pair; pair++) output_field("env", "%s", *pair);
    output_field("restart", "%s", text_equal(spec->restart, "on_failure") ? "on-failure" : spec->restart);
    if (spec->backoff_ms) output_field("backoff", "%s", duration_text(spec->backoff_ms).text);
    if (spec->max_backoff_ms) output_field("max backoff", "%s", duration_text(spec->max_backoff_ms).text);
    if (spec->max_restarts) output_field("max restarts", "%u", spec->max_restarts);
    if (spec->ready_port) output_field("ready port", "%u", spec->ready_port);
    output_field("ready path", "%s", spec->ready_http_path);
    output_field("ready line", "%s", spec->ready_output_pattern);
    if (spec->ready_timeout_ms) output_field("ready within", "%s", duration_text(spec->ready_timeout_ms).text);
    if (spec->grace_period_ms) output_field("grace", "%s", duration_text(spec->grace_period_ms).text);
    if (spec->log_bytes) output_field("kept log", "%s", text_size(spec->log_bytes).text);
}

static void print_service(const void *result) {
    const struct bothy_service *service = result;
    const struct bothy_result *exited = service->last_exited;
    output_field("name", "%s", service->name);
    output_field("state", "%s%s%s", service->state, service->state_message[0] ? ": " : "", service->state_message);
    if (service->process_id[0]) output_field("process", "%s (pid %u)", service->process_id, service->pid);
    if (service->start_time_us) output_field("started", "%s", time_text(service->start_time_us).text);
    output_field("restarts", "%u", service->restart_count);
    if (service->restart_time_us) output_field("next start", "%s", time_text(service->restart_time_us).text);
    if (exited)
        output_field("last exit", "%d%s%s", exited->exit_code, exited->interruption[0] ? ": " : "",
                     exited->interruption_message);
    print_spec(service->spec);
}

static int get(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_service_get, args->words[0], args->words[1]), print_service);
}

const struct command service_get_command = {
    .name = "service get",
    .summary = "show a service's state and definition",
    ONE_SERVICE,
    .call = get,
};

static int logs(struct session *session, const struct args *args) {
    struct bothy_read_options options;
    if (program_read_options(args, &options, session->err) < 0) return -1;
    return session_check(session, bothy_service_read(session->client, args->words[0], args->words[1], &options,
                                                     program_print_output, session, &session->error));
}

const struct command service_logs_command = {
    .name = "service logs",
    .summary = "print a service's log",
    .details = "One run follows another, with stdout on stdout and stderr on stderr. It wakes no workspace.\n",
    .options =
        (const struct command_option[]){
            { "follow", NULL, "go on until it is removed or its workspace stops", 'f' }, OFFSET_OPTIONS, { 0 } },
    ONE_SERVICE,
    .call = logs,
};

static int start(struct session *session, const struct args *args) {
    struct bothy_service_options options = { .size = sizeof options,
                                             .restart = args->command == &service_restart_command,
                                             .wait_ready = !args_flag(args, "no-wait") };
    return session_show(session, ASK(session, bothy_service_start, args->words[0], args->words[1], &options), NULL);
}

const struct command service_start_command = {
    .name = "service start",
    .summary = "start a service unless it runs, and forget its failures",
    .options = (const struct command_option[]){ NO_WAIT_OPTION, { 0 } },
    ONE_SERVICE,
    .call = start,
};

const struct command service_restart_command = {
    .name = "service restart",
    .summary = "stop a service if it runs, and start it",
    .options = (const struct command_option[]){ NO_WAIT_OPTION, { 0 } },
    ONE_SERVICE,
    .call = start,
};

static int stop(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_service_stop, args->words[0], args->words[1]), NULL);
}

const struct command service_stop_command = {
    .name = "service stop",
    .summary = "stop a service until it is started again",
    .details = "It stays stopped even if the workspace starts again.\n",
    ONE_SERVICE,
    .call = stop,
};

static int rm(struct session *session, const struct args *args) {
    return session_done(session,
                        bothy_service_delete(session->client, args->words[0], args->words[1], &session->error));
}

const struct command service_rm_command = {
    .name = "service rm",
    .summary = "stop a service, and remove its definition and log",
    ONE_SERVICE,
    .call = rm,
};
