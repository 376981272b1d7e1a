/* `bothy run` and `bothy exec`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

/* clang-format off */
#define COMMAND_OPTIONS \
    { "cpu-time", "TIME", "stop it when it has used this much CPU time, with its descendants", 0 }, \
    { "grace", "TIME", "from SIGTERM to SIGKILL, at either time limit (default 2s)", 0 }, \
    { "user", "USER", "run as this name or uid (default `user`, who has sudo)", 'u' }, \
    { "cwd", "DIR", "start in this directory (default /workspace)", 0 }, \
    { "interactive", NULL, "pass stdin to the command; otherwise its stdin is empty", 'i' }
/* clang-format on */

#define EXIT_STATUS_HELP \
    "The exit status is the command's; or 124 at a time limit, 125 if bothy failed, 126 if the command\n" \
    "cannot be executed and 127 if it was not found. Ctrl-C cancels it. No shell reads COMMAND: for\n" \
    "pipes and globs, use sh -c '...'.\n"

static int command_from_args(const struct args *args, struct bothy_command *command, struct err *err) {
    *command = (struct bothy_command){ .size = sizeof *command,
                                       .argv = args->argv,
                                       .cwd = args_value(args, "cwd", NULL),
                                       .user = args_value(args, "user", NULL) };
    if (duration_from_args(args, "cpu-time", &command->cpu_time_limit_ms, err) < 0 ||
        duration_from_args(args, "grace", &command->grace_period_ms, err) < 0)
        return -1;
    return duration_from_args(args, "timeout", &command->timeout_ms, err);
}

static struct bothy_streams streams_from_args(const struct args *args) {
    return (struct bothy_streams){
        .size = sizeof(struct bothy_streams),
        .use_fds = (args_flag(args, "interactive") ? BOTHY_STDIN : 0) | (args->json ? 0 : BOTHY_STDOUT | BOTHY_STDERR),
        .stdin_fd = STDIN_FILENO,
        .stdout_fd = STDOUT_FILENO,
        .stderr_fd = STDERR_FILENO,
    };
}

static int report(const struct args *args, const struct bothy_result *result) {
    if (args->json) {
        output_json(result_json(result));
    } else {
        warn_of_interruption(result);
        for (const char *const *path = result->missing_outputs; *path; path++)
            output_note("bothy: the command made no output %s; check that path, which starts in its directory", *path);
    }
    /* Only a byte reaches the shell, and 256 must not pass for success. */
    if (result->exit_code < 0 || result->exit_code > UINT8_MAX) return UINT8_MAX;
    return result->exit_code == 0 && result->missing_outputs[0] ? EXIT_BOTHY_FAILED : result->exit_code;
}

struct transfers {
    struct bothy_transfer *items;
    char **texts;
    size_t count;
};

static struct transfers transfers_from_args(const struct args *args, const char *name) {
    struct transfers transfers = { .texts = (char **)args_values(args, name) };
    transfers.items = mem_alloc(args->given_count + 1, sizeof *transfers.items);
    for (char **text = transfers.texts; *text; text++) {
        *text = mem_strdup(*text);
        transfers.items[transfers.count++] = transfer_parse(*text, text_equal(name, "input"));
    }
    return transfers;
}

static void transfers_free(struct transfers *transfers) {
    for (char **text = transfers->texts; *text; text++) free(*text);
    free(transfers->texts);
    free(transfers->items);
}

static int run(struct session *session, const struct args *args) {
    scoped(container_free) struct bothy_container container = { 0 };
    struct bothy_command command;
    if (container_from_args(args, &container, session->err) < 0 || command_from_args(args, &command, session->err) < 0)
        return -1;
    scoped(transfers_free) struct transfers inputs = transfers_from_args(args, "input");
    scoped(transfers_free) struct transfers outputs = transfers_from_args(args, "output");
    struct bothy_sandbox sandbox = { .size = sizeof sandbox,
                                     .container = &container,
                                     .inputs = inputs.items,
                                     .input_count = inputs.count,
                                     .outputs = outputs.items,
                                     .output_count = outputs.count };
    struct bothy_streams streams = streams_from_args(args);
    const struct bothy_result *result = ASK(session, bothy_sandbox_exec, &sandbox, &command, &streams);
    return result ? report(args, result) : -1;
}

const struct command run_command = {
    .name = "run",
    .summary = "run a command in a fresh sandbox, and leave nothing behind",
    .details = "  bothy run -- python -c 'print(6 * 7)'\n"
               "  bothy run --input data.csv:in.csv --output out.txt:sorted.txt -- sort -o out.txt in.csv\n\n"
               "Inputs and outputs are files or directories. PATH is in the sandbox and starts in the command's\n"
               "directory. Leave out the colon and what follows it to keep the name. If an output is missing and\n"
               "the command succeeded, the exit status is 125.\n\n" EXIT_STATUS_HELP,
    .options =
        (const struct command_option[]){
            { "input", "LOCAL:PATH", "put this in the sandbox, read-only; may be repeated", 0 },
            { "output", "PATH:LOCAL", "bring this back when the command ends; may be repeated", 0 },
            { "timeout", "TIME", "stop the command after this long, such as 30s (default 10m)", 0 },
            COMMAND_OPTIONS,
            CONTAINER_OPTIONS,
            { 0 },
        },
    .takes_argv = true,
    .call = run,
    .audience = FOR_A_TENANT,
};

static void print_id(const void *process) { output_line("%s", ((const struct bothy_process *)process)->id); }

static int exec(struct session *session, const struct args *args) {
    if (args_flag(args, "detach") && args_flag(args, "interactive"))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "a detached command has no stdin; leave out -i or -d");
    struct bothy_command command;
    if (command_from_args(args, &command, session->err) < 0) return -1;
    scoped(drop_mem) const char **env = args_values(args, "env");
    command.env = env;
    if (args_flag(args, "detach"))
        return session_show(session, ASK(session, bothy_process_start, args->words[0], &command), print_id);
    struct bothy_streams streams = streams_from_args(args);
    const struct bothy_result *result = ASK(session, bothy_process_exec, args->words[0], &command, &streams);
    return result ? report(args, result) : -1;
}

const struct command exec_command = {
    .name = "exec",
    .summary = "run a command in a workspace",
    .details = "  bothy exec dev -- git status\n"
               "  bothy exec dev -d -- python -m http.server 8000\n\n" EXIT_STATUS_HELP,
    .options =
        (const struct command_option[]){
            { "detach", NULL, "leave it running, and print its id for `bothy logs` and `bothy kill`", 'd' },
            { "timeout", "TIME", "stop the command after this long, such as 30s (default never)", 0 },
            { "env", "KEY=VALUE", "set an environment variable; may be repeated", 'e' },
            COMMAND_OPTIONS,
            { 0 },
        },
    ONE_WORD("NAME"),
    .takes_argv = true,
    .call = exec,
    .audience = FOR_A_TENANT,
};
