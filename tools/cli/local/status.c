#include "common/base/mem.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/cluster/programs.h"
#include "tools/cli/local/commands.h"
#include "tools/cli/local/machine/process.h"

struct status {
    struct programs programs;
    pid_t supervisor, pids[PROGRAMS_MAX];
    const char *state;
};

/* Never 0 or -1, which mean something else to kill(2). */
static json_t *json_pid(pid_t pid) { return pid > 0 ? json_integer(pid) : json_null(); }

static void print_json(const struct cluster *cluster, const struct status *status) {
    json_t *list = json_array();
    for (size_t i = 0; i < status->programs.count; i++) {
        const struct program *program = &status->programs.items[i];
        json_array_append_new(list,
                              json_pack("{ss ss* so}", "name", program->name, "node",
                                        program->node[0] ? program->node : NULL, "pid", json_pid(status->pids[i])));
    }
    scoped(drop_mem) char *dir = text_from_os(cluster->dir);
    output_json(json_pack("{ss ss ss so so}", "dir", dir, "url", cluster_url(&cluster->settings).text, "state",
                          status->state, "supervisorPid", json_pid(status->supervisor), "programs", list));
}

static void add_row(struct table *table, const char *label, pid_t pid, const char *log) {
    table_add(table, "%s", label);
    if (pid > 0)
        table_add(table, "%d", pid);
    else
        table_add(table, "%s", pid ? "in another PID namespace" : "not running");
    table_add(table, "%s", log);
}

static void print_text(const struct cluster *cluster, const struct status *status) {
    output_line("The cluster in %s, at %s, is %s.", cluster->dir, cluster_url(&cluster->settings).text, status->state);
    struct table table = { .columns = 3 };
    table_heading(&table, "PROGRAM PID LOG");
    add_row(&table, "supervisor", status->supervisor, SUPERVISOR_LOG);
    for (size_t i = 0; i < status->programs.count; i++)
        add_row(&table, status->programs.items[i].label, status->pids[i], status->programs.items[i].log);
    table_print(&table);
    if (!status->supervisor) output_line("Start it with `bothy up`.");
}

static int run_status(const struct args *args, struct err *err) {
    scoped(cluster_close) struct cluster cluster = { 0 };
    if (cluster_open_existing(args, &cluster, err) < 0) return -1;
    struct status status = { .programs = programs_of(&cluster.settings),
                             .supervisor = process_holding(SUPERVISOR_LOCK) };
    size_t running = status.supervisor != 0;
    for (size_t i = 0; i < status.programs.count; i++) {
        status.pids[i] = process_holding(status.programs.items[i].lock);
        running += status.pids[i] != 0;
    }
    bool whole = running == status.programs.count + 1;
    status.state = whole ? "up" : running ? "degraded" : "down";
    (args->json ? print_json : print_text)(&cluster, &status);
    return !whole;
}

const struct command status_command = {
    .name = "status",
    .summary = "show the programs of the cluster on this machine",
    .details = "It exits with 1 unless all of them are running.\n",
    .options = (const struct command_option[]){ CLUSTER_OPTION_DIR, { 0 } },
    .run = run_status,
};
