/* `bothy run`, `exec` and `shell`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/container.h"
#include "tools/cli/remote/guard.h"
#include "tools/cli/remote/program.h"
#include "tools/cli/remote/terminal.h"
#include "tools/cli/remote/transfer.h"

#define RESUME_WINDOW_MS 60000

/* clang-format off */
#define COMMAND_OPTIONS \
    SHELL_OPTION, \
    { "interactive", NULL, "pass stdin to the command; otherwise its stdin is empty", 'i' }, \
    { "tty", NULL, "give it a terminal; with -i, this one goes into raw mode", 't' }, \
    { "tty-size", "COLUMNSxROWS", "fix that terminal's size (default it follows this one's, or is 80x24)", 0 }, \
    { "cpu-time", "TIME", "stop it when it has used this much CPU time, with its descendants", 0 }, \
    { "grace", "TIME", "from SIGTERM to SIGKILL, at either time limit (default 2s)", 0 }, \
    PLACE_OPTIONS
#define RESUME_OPTION { "resume-window", "TIME", "how long it outlasts a lost connection, or `off` (default 1m)", 0 }
/* clang-format on */

#define EXIT_STATUS_HELP \
    "The exit status is the command's; or 124 at a time limit, 125 if bothy failed, 126 if the command\n" \
    "cannot be executed and 127 if it was not found. Ctrl-C cancels it, or with -t interrupts it. No\n" \
    "shell reads COMMAND: for pipes and globs, use -c '...' in its place.\n"

/* A command, and how it is joined to this process. */
struct launch {
    struct bothy_command command;
    struct bothy_terminal terminal;
    struct terminal_use use;
};

static int terminal_from_args(const struct args *args, struct launch *launch, struct err *err) {
    const char *size = args_value(args, "tty-size", NULL);
    launch->use.remote = args_flag(args, "tty");
    if (!launch->use.remote)
        return size ? err_set(err, ERR_INVALID_ARGUMENT, 0, "--tty-size is for a terminal; add -t") : 0;
    launch->command.terminal = &launch->terminal;
    launch->terminal = terminal_size();
    launch->use.follow_size = !size;
    return size ? tty_size_parse(size, &launch->terminal, err) : 0;
}

static int launch_from_args(const struct args *args, struct launch *launch, struct err *err) {
    struct bothy_command *command = &launch->command;
    *launch = (struct launch){ .command = { .size = sizeof *command,
                                            .argv = args->argv,
                                            .shell = args_value(args, "shell", NULL),
                                            .cwd = args_value(args, "cwd", NULL),
                                            .user = args_value(args, "user", NULL) },
                               .use = { .input = args_flag(args, "interactive"), .pass_signals = true } };
    if (terminal_from_args(args, launch, err) < 0 ||
        duration_from_args(args, "cpu-time", &command->cpu_time_limit_ms, err) < 0 ||
        duration_from_args(args, "grace", &command->grace_period_ms, err) < 0)
        return -1;
    return duration_from_args(args, "timeout", &command->timeout_ms, err);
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
    scoped(container_free) struct container container = { 0 };
    struct launch launch;
    if (container_from_args(args, &container, session->err) < 0 || launch_from_args(args, &launch, session->err) < 0)
        return -1;
    scoped(transfers_free) struct transfers inputs = transfers_from_args(args, "input");
    scoped(transfers_free) struct transfers outputs = transfers_from_args(args, "output");
    struct bothy_sandbox sandbox = { .size = sizeof sandbox,
                                     .container = &container.options,
                                     .inputs = inputs.items,
                                     .input_count = inputs.count,
                                     .outputs = outputs.items,
                                     .output_count = outputs.count };
    struct bothy_streams streams = program_streams(session, launch.use.input);
    transfer_begin_around_command(session);
    terminal_begin(session->client, launch.use);
    const struct bothy_result *result = ASK(session, bothy_sandbox_exec, &sandbox, &launch.command, &streams);
    transfer_clear();
    terminal_end(result != NULL);
    return program_report(session, result);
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
    .instead_of_argv = "shell",
    .call = run,
    .audience = FOR_A_TENANT,
};

static void print_id(const void *process) { output_line("%s", ((const struct bothy_process *)process)->id); }

static int exec_here(struct session *session, const struct args *args, struct launch *launch) {
    uint64_t window_ms = RESUME_WINDOW_MS;
    if (duration_or_never_from_args(args, "resume-window", &window_ms, session->err) < 0) return -1;
    launch->command.resume_window_ms = window_ms == BOTHY_NEVER ? 0 : window_ms;
    struct bothy_streams streams = program_streams(session, launch->use.input);
    scoped(guard_dismiss) struct guard guard = { 0 };
    if (launch->command.resume_window_ms) guard_post(&guard, args, &streams);
    terminal_begin(session->client, launch->use);
    const struct bothy_result *result = ASK(session, bothy_process_exec, args->words[0], &launch->command, &streams);
    terminal_end(result != NULL);
    return program_report(session, result);
}

static int exec(struct session *session, const struct args *args) {
    struct launch launch;
    if (launch_from_args(args, &launch, session->err) < 0) return -1;
    scoped(drop_mem) const char **env = args_values(args, "env");
    launch.command.env = env;
    if (!args_flag(args, "detach")) return exec_here(session, args, &launch);
    launch.command.open_stdin = launch.use.input;
    return session_show(session, ASK(session, bothy_process_start, args->words[0], &launch.command), print_id);
}

const struct command exec_command = {
    .name = "exec",
    .summary = "run a command in a workspace",
    .details = "  bothy exec dev -- git status\n"
               "  bothy exec dev -it -- python\n"
               "  bothy exec dev -d -- python -m http.server 8000\n\n"
               "After a broken connection it goes on where it was. With -d, -i keeps the command's stdin open for\n"
               "`bothy send` and `bothy attach`.\n\n" EXIT_STATUS_HELP,
    .options =
        (const struct command_option[]){
            { "detach", NULL, "leave it running, and print its id for `bothy logs`, `wait` and `kill`", 'd' },
            { "timeout", "TIME", "stop the command after this long, such as 30s (default never)", 0 },
            ENV_OPTION,
            COMMAND_OPTIONS,
            RESUME_OPTION,
            { 0 },
        },
    ONE_WORD("NAME"),
    .takes_argv = true,
    .instead_of_argv = "shell",
    .call = exec,
    .audience = FOR_A_TENANT,
};

static int shell(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **env = args_values(args, "env");
    bool typed = isatty(STDIN_FILENO);
    struct launch launch = {
        .command = { .size = sizeof launch.command,
                     .shell = "exec \"$0\"", /* Whichever shell the image has. */
                     .env = env,
                     .cwd = args_value(args, "cwd", NULL),
                     .user = args_value(args, "user", NULL),
                     .terminal = typed ? &launch.terminal : NULL },
        .terminal = terminal_size(),
        .use = { .remote = typed, .input = true, .follow_size = typed, .pass_signals = true },
    };
    return exec_here(session, args, &launch);
}

const struct command shell_command = {
    .name = "shell",
    .summary = "open a shell in a workspace",
    .details = "As `bothy exec NAME -it -- bash`, or sh where there is no bash. If stdin is no terminal, the shell\n"
               "reads it as a script.\n",
    .options = (const struct command_option[]){ PLACE_OPTIONS, ENV_OPTION, RESUME_OPTION, { 0 } },
    ONE_WORD("NAME"),
    .call = shell,
    .audience = FOR_A_TENANT,
};
