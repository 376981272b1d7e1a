/* `bothy ps`, `logs`, `attach`, `wait`, `send` and `kill`: for commands that have been started. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/program.h"
#include "tools/cli/remote/terminal.h"

#include <errno.h>

#define EXIT_TIMED_OUT 124
#define DETACH_KEY 0x1d /* Ctrl-] */
#define SEND_PART_BYTES (64 * KIB)
#define ID_HELP "ID is from `bothy exec -d` or `bothy ps`; without one, it is the detached command started last.\n"

static void add_row(struct table *table, const void *item) {
    const struct bothy_process *process = item;
    const struct bothy_result *exited = process->exited;
    scoped(drop_mem) char *command = output_join(process->argv, " ");
    table_add(table, "%s", process->id);
    table_add(table, "%u", process->pid);
    table_add(table, "%s", !exited ? "running" : exited->interruption[0] ? exited->interruption : "exited");
    exited ? table_add(table, "%d", exited->exit_code) : table_add(table, "-");
    table_add(table, "%s", age_text(process->start_time_us, clock_wall_us()).text);
    table_add(table, "%s%s%s", process->kind, process->service[0] ? ":" : "", process->service);
    table_add(table, "%s", command);
}

static int ps(struct session *session, const struct args *args) {
    const void *list = args_flag(args, "all") ? ASK(session, bothy_process_list_all, args->words[0])
                                              : ASK(session, bothy_process_list, args->words[0]);
    return session_list(session, list, "ID PID STATE EXIT AGE KIND COMMAND", add_row);
}

const struct command ps_command = {
    .name = "ps",
    .summary = "list a workspace's commands",
    .details = "Oldest first: all that run, and the last detached ones to end. It wakes no workspace.\n",
    .options =
        (const struct command_option[]){ { "all", NULL, "also the foreground commands that have ended", 'a' }, { 0 } },
    ONE_WORD("NAME"),
    .call = ps,
    .audience = FOR_A_TENANT,
};

/* The one that the words name, or else the newest detached one. */
static const struct bothy_process *find_process(struct session *session, const struct args *args) {
    const char *workspace = args->words[0], *id = args->words[1];
    const struct bothy_process_list *list =
        id ? ASK(session, bothy_process_list_all, workspace) : ASK(session, bothy_process_list, workspace);
    if (!list) return NULL;
    for (size_t i = list->count; i-- > 0;)
        if (id ? text_equal(list->items[i]->id, id) : text_equal(list->items[i]->kind, "detached"))
            return list->items[i];
    if (id)
        err_set(session->err, ERR_PROCESS_NOT_FOUND, 0, "%s has no command \"%.60s\"; `bothy ps --all` lists them",
                workspace, id);
    else
        err_set(session->err, ERR_PROCESS_NOT_FOUND, 0,
                "%s has no detached command; `bothy exec -d` starts one, and `bothy service logs` reads a service's",
                workspace);
    return NULL;
}

static const char *find_id(struct session *session, const struct args *args) {
    if (args->words[1]) return args->words[1];
    const struct bothy_process *process = find_process(session, args);
    return process ? process->id : NULL;
}

static int logs(struct session *session, const struct args *args) {
    struct bothy_read_options options;
    const char *id = program_read_options(args, &options, session->err) < 0 ? NULL : find_id(session, args);
    if (!id) return -1;
    return session_check(session, bothy_process_read(session->client, args->words[0], id, &options,
                                                     program_print_output, session, &session->error));
}

const struct command logs_command = {
    .name = "logs",
    .words = "NAME [ID]",
    .summary = "print a command's output",
    .details =
        ID_HELP "\nIts stdout goes to stdout, and its stderr to stderr. It wakes no workspace, goes on where it was\n"
                "after a broken connection, and Ctrl-C does nothing to the command.\n",
    .options = (const struct command_option[]){ { "follow", NULL, "go on until the command ends", 'f' },
                                                OFFSET_OPTIONS,
                                                { 0 } },
    .words_min = 1,
    .words_max = 2,
    .call = logs,
    .audience = FOR_A_TENANT,
};

static int attach(struct session *session, const struct args *args) {
    struct bothy_attach_options options = { .size = sizeof options };
    if (offset_from_args(args, "stdout-offset", &options.stdout_offset_bytes, session->err) < 0 ||
        offset_from_args(args, "stderr-offset", &options.stderr_offset_bytes, session->err) < 0)
        return -1;
    const struct bothy_process *process = find_process(session, args);
    if (!process) return -1;
    if (args_flag(args, "new")) {
        options.stdout_offset_bytes = process->stdout_bytes;
        options.stderr_offset_bytes = process->stderr_bytes;
    }
    struct terminal_use use = { .remote = process->terminal != NULL, .input = args_flag(args, "interactive") };
    if (use.input && !process->stdin_open && !process->exited)
        return err_set(session->err, ERR_FAILED_PRECONDITION, 0,
                       "that command's stdin is closed; leave out -i, or start it with `bothy exec -d -i`");
    /* A keyboard that goes away must not end the shell that it was typing into. */
    bool typed = use.remote && use.input && isatty(STDIN_FILENO);
    options.detach_key = typed ? DETACH_KEY : 0;
    options.close_stdin = use.input && !typed;
    use.follow_size = typed;
    struct bothy_terminal size = terminal_size();
    if (typed) bothy_stream_resize(session->client, size.columns, size.rows);
    struct bothy_streams streams = program_streams(session, use.input);
    terminal_begin(session->client, use);
    const struct bothy_result *result =
        ASK(session, bothy_process_attach, args->words[0], process->id, &options, &streams);
    terminal_end(result && !result->detached);
    if (!result || !result->detached) return program_report(session, result);
    output_note("bothy: detached; `bothy attach %s %s -i` joins it again", args->words[0], process->id);
    return 0;
}

const struct command attach_command = {
    .name = "attach",
    .words = "NAME [ID]",
    .summary = "join a running command, with its input and output",
    .details = "  bothy exec dev -d -t -- bash\n"
               "  bothy attach dev -i\n\n" ID_HELP
               "\nIt exits as the command does. Ctrl-C leaves the command running; but with -i and a command that has\n"
               "a terminal, every key goes to the command except Ctrl-], which leaves it.\n",
    .options =
        (const struct command_option[]){
            { "interactive", NULL, "pass stdin to the command; the end of a pipe or file ends its stdin", 'i' },
            { "new", NULL, "leave out the output so far", 0 },
            OFFSET_OPTIONS,
            { 0 },
        },
    .words_min = 1,
    .words_max = 2,
    .call = attach,
    .audience = FOR_A_TENANT,
};

static int wait_for(struct session *session, const struct args *args) {
    struct bothy_wait_options options = { .size = sizeof options, .output_pattern = args_value(args, "line", NULL) };
    if (refuse_empty_words(args, session->err) < 0 || port_from_args(args, "port", &options.port, session->err) < 0 ||
        duration_from_args(args, "timeout", &options.timeout_ms, session->err) < 0)
        return -1;
    const char *id = args->words[1];
    if ((!options.port || options.output_pattern) && !(id = find_id(session, args))) return -1;
    const struct bothy_waited *waited = ASK(session, bothy_process_wait, args->words[0], id, &options);
    if (!waited && session->err->reason == ERR_DEADLINE_EXCEEDED) {
        output_error(session->err, args->json);
        return EXIT_TIMED_OUT;
    }
    if (!waited || session_show(session, waited, NULL) < 0) return -1;
    if (options.output_pattern && !args->json) {
        output_text(waited->line, waited->line_size);
        putchar('\n');
    }
    if (options.port || options.output_pattern) return 0;
    const struct bothy_result *exited = waited->process ? waited->process->exited : NULL;
    if (!exited)
        return err_set(session->err, ERR_MALFORMED, 0, "the cluster answered before the command ended; wait again");
    if (!args->json) warn_of_interruption(exited);
    return program_status(exited);
}

const struct command wait_command = {
    .name = "wait",
    .words = "NAME [ID]",
    .summary = "wait for a command's end, a port or a line of output",
    .details =
        "  bothy wait dev --port 8000\n"
        "  bothy wait dev \"$id\" --line 'ready in [0-9]+ ms'\n\n" ID_HELP "For --port it may be no command at all.\n\n"
        "The exit status is 0 for a port or a line, and otherwise the command's. It is 124 at the timeout,\n"
        "which does nothing to the command, and 125 if the command ends before the port or the line.\n",
    .options =
        (const struct command_option[]){
            { "port", "PORT", "until this port accepts a connection", 0 },
            { "line", "REGEX", "until a line of its output matches, which is printed", 0 },
            { "timeout", "TIME", "give up after this long (default 1m, or 24h for the end)", 0 },
            { 0 },
        },
    .words_min = 1,
    .words_max = 2,
    .call = wait_for,
    .audience = FOR_A_TENANT,
};

/* In parts as they come, and then the end if that was asked for. */
static int send_stdin(struct session *session, const struct args *args) {
    for (char part[SEND_PART_BYTES];;) {
        ssize_t size = read(STDIN_FILENO, part, sizeof part);
        if (size < 0)
            return err_set(session->err, errno == EINTR ? ERR_CANCELED : ERR_INVALID_ARGUMENT, errno,
                           "cannot read stdin");
        struct bothy_input input = { sizeof input, part, (size_t)size, size == 0 && args_flag(args, "close") };
        if (size == 0)
            return session_show(session, ASK(session, bothy_process_write, args->words[0], args->words[1], &input),
                                NULL);
        const struct bothy_written *written =
            bothy_process_write(session->client, args->words[0], args->words[1], &input, &session->error);
        if (!written) return session_fail(session);
        bothy_free(written);
    }
}

static int send_input(struct session *session, const struct args *args) {
    const char *workspace = args->words[0], *id = args->words[1], *text = args->words[2];
    const char *size = args_value(args, "tty-size", NULL);
    bool from_stdin = args_flag(args, "interactive"), writes = text || from_stdin || args_flag(args, "close");
    if ((text && from_stdin) || (!writes && !size))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "give either TEXT or -i for what to send; or only --close or --tty-size");
    if (size) {
        struct bothy_terminal terminal;
        if (tty_size_parse(size, &terminal, session->err) < 0) return -1;
        int rc = bothy_process_resize(session->client, workspace, id, terminal.columns, terminal.rows, &session->error);
        if (rc < 0 || !writes) return session_done(session, rc);
    }
    if (from_stdin) return send_stdin(session, args);
    scoped(drop_mem) char *line = mem_printf("%s%s", text ?: "", text && !args_flag(args, "no-newline") ? "\n" : "");
    struct bothy_input input = { sizeof input, line, strlen(line), args_flag(args, "close") };
    return session_show(session, ASK(session, bothy_process_write, workspace, id, &input), NULL);
}

const struct command send_command = {
    .name = "send",
    .words = "NAME ID [TEXT]",
    .summary = "write to a running command's stdin",
    .details = "  id=$(bothy exec dev -d -i -- python -i)\n"
               "  bothy send dev \"$id\" 'print(6 * 7)'\n\n"
               "The command must have been started with -i or -t. `bothy logs` has what it answers.\n",
    .options =
        (const struct command_option[]){
            { "interactive", NULL, "send stdin, instead of TEXT", 'i' },
            { "no-newline", NULL, "add no newline to TEXT", 'n' },
            { "close", NULL, "then end the command's stdin", 0 },
            { "tty-size", "COLUMNSxROWS", "first give its terminal this size", 0 },
            { 0 },
        },
    .words_min = 2,
    .words_max = 3,
    .call = send_input,
    .audience = FOR_A_TENANT,
};

static int send_signal(struct session *session, const struct args *args) {
    const char *workspace = args->words[0], *id = args->words[1];
    int signal;
    if (signal_parse(args_value(args, "signal", "TERM"), &signal, session->err) < 0) return -1;
    if (args_flag(args, "all") == (id != NULL))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "give either an ID from `bothy ps %.63s`, or --all",
                       workspace);
    if (args_flag(args, "cancel")) {
        if (!id || args_flag(args, "signal"))
            return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                           "--cancel ends one command in its own way; leave out --all and --signal");
        return session_done(session, bothy_process_cancel(session->client, workspace, id, &session->error));
    }
    return session_done(session, id ? bothy_process_signal(session->client, workspace, id, signal, &session->error)
                                    : bothy_process_signal_all(session->client, workspace, signal, &session->error));
}

const struct command kill_command = {
    .name = "kill",
    .words = "NAME [ID]",
    .summary = "signal a command, or everything in a workspace",
    .details = "The command's descendants get the signal too. It works even at the workspace's limit of processes.\n",
    .options =
        (const struct command_option[]){
            { "signal", "SIGNAL", "a name or a number (default TERM)", 's' },
            { "cancel", NULL, "send TERM and then, after the command's grace period, KILL", 0 },
            { "all", NULL, "every process, however it was started", 0 },
            { 0 },
        },
    .words_min = 1,
    .words_max = 2,
    .call = send_signal,
    .audience = FOR_A_TENANT,
};
