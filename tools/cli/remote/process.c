/* `bothy ps`, `logs` and `kill`: the commands that `bothy exec -d` has started. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

static void add_row(struct table *table, const void *item) {
    const struct bothy_process *process = item;
    const struct bothy_result *exited = process->exited;
    scoped(drop_mem) char *command = output_join(process->argv, " ");
    table_add(table, "%s", process->id);
    table_add(table, "%u", process->pid);
    table_add(table, "%s", !exited ? "running" : exited->interruption[0] ? exited->interruption : "exited");
    exited ? table_add(table, "%d", exited->exit_code) : table_add(table, "-");
    table_add(table, "%s", age_text(process->start_time_us, clock_wall_us()).text);
    table_add(table, "%s", command);
}

static int ps(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_process_list, args->words[0]), "ID PID STATE EXIT AGE COMMAND",
                        add_row);
}

const struct command ps_command = {
    .name = "ps",
    .summary = "list a workspace's detached commands",
    .details = "Those that `bothy exec -d` started, oldest first: all that run, and the last 256 to end.\n",
    ONE_WORD("NAME"),
    .call = ps,
    .audience = FOR_A_TENANT,
};

static int print_output(void *context, const struct bothy_output *output) {
    struct session *session = context;
    bool is_stdout = output->stream == BOTHY_STDOUT;
    if (session->json) {
        output_json(result_json(output));
    } else if (output->exited) {
        warn_of_interruption(output->exited);
    } else {
        if (output->dropped_bytes)
            output_note("bothy: %s of its %s is no longer kept here; --keep-output sets how much is",
                        text_size(output->dropped_bytes).text, is_stdout ? "stdout" : "stderr");
        (void)fwrite(output->data, 1, output->size, is_stdout ? stdout : stderr);
    }
    return session_flush(session);
}

static const char *newest_id(struct session *session, const char *workspace) {
    const struct bothy_process_list *list = ASK(session, bothy_process_list, workspace);
    if (list && list->count) return list->items[list->count - 1]->id;
    if (list)
        err_set(session->err, ERR_PROCESS_NOT_FOUND, 0, "%s has no detached command; `bothy exec -d` starts one",
                workspace);
    return NULL;
}

static int logs(struct session *session, const struct args *args) {
    const char *id = args->words[1] ?: newest_id(session, args->words[0]);
    if (!id) return -1;
    struct bothy_read_options options = { .size = sizeof options, .follow = args_flag(args, "follow") };
    int rc = bothy_process_read(session->client, args->words[0], id, &options, print_output, session, &session->error);
    return rc < 0 ? session_fail(session) : 0;
}

const struct command logs_command = {
    .name = "logs",
    .words = "NAME [ID]",
    .summary = "print a detached command's output",
    .details =
        "Its stdout goes to stdout, and its stderr to stderr. ID is from `bothy exec -d` or `bothy ps`; without\n"
        "one, it is the command that was started last. Ctrl-C does nothing to the command.\n",
    .options = (const struct command_option[]){ { "follow", NULL, "go on until the command ends", 'f' }, { 0 } },
    .words_min = 1,
    .words_max = 2,
    .call = logs,
    .audience = FOR_A_TENANT,
};

static int send_signal(struct session *session, const struct args *args) {
    const char *workspace = args->words[0], *id = args->words[1];
    int signal;
    if (signal_parse(args_value(args, "signal", "TERM"), &signal, session->err) < 0) return -1;
    if (args_flag(args, "all") == (id != NULL))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0, "give either an ID from `bothy ps %.63s`, or --all",
                       workspace);
    return session_done(session, id ? bothy_process_signal(session->client, workspace, id, signal, &session->error)
                                    : bothy_process_signal_all(session->client, workspace, signal, &session->error));
}

const struct command kill_command = {
    .name = "kill",
    .words = "NAME [ID]",
    .summary = "signal a detached command, or everything in a workspace",
    .details = "The command's descendants get the signal too. It works even at the workspace's limit of processes.\n",
    .options =
        (const struct command_option[]){
            { "signal", "SIGNAL", "a name or a number (default TERM)", 's' },
            { "all", NULL, "every process, however it was started", 0 },
            { 0 },
        },
    .words_min = 1,
    .words_max = 2,
    .call = send_signal,
    .audience = FOR_A_TENANT,
};
