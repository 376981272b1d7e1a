#include "common/base/mem.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/checks.h"
#include "tools/cli/local/cluster/certificate.h"
#include "tools/cli/local/cluster/enrol.h"
#include "tools/cli/local/cluster/profile.h"
#include "tools/cli/local/cluster/programs.h"
#include "tools/cli/local/cluster/provision.h"
#include "tools/cli/local/cluster/supervisor.h"
#include "tools/cli/local/commands.h"
#include "tools/cli/local/machine/image.h"
#include "tools/cli/local/machine/process.h"

struct preflight {
    const struct cluster *cluster;
    struct err first;
};

static void keep_first_problem(void *ctx, const char *name, const struct err *problem) {
    struct preflight *preflight = ctx;
    /* Deleting workspaces is how room is made, so a cluster that has run short must still start. */
    if (preflight->cluster->exists && text_equal(name, CHECK_DISK_SPACE)) return;
    if (problem && !preflight->first.reason) preflight->first = *problem;
}

static int start(struct cluster *cluster, struct err *err) {
    struct preflight preflight = { .cluster = cluster };
    checks_run(cluster, keep_first_problem, &preflight);
    if (preflight.first.reason) return err_set(err, preflight.first.reason, 0, "%s", preflight.first.text);
    const struct cluster_settings *settings = &cluster->settings;
    if (image_ensure(err) < 0 || programs_stop(settings, err) < 0 || cluster_save(cluster, err) < 0) return -1;
    /* A slip in a config must not cost tenants their processes: the next start adopts them. */
    bool keeps_containers = programs_may_have_containers(settings);
    if (provision(settings, err) == 0 && supervisor_start(cluster, err) == 0 && enrol(settings, err) == 0) return 0;
    struct err also;
    if ((keeps_containers ? programs_stop : programs_halt)(settings, &also) < 0) output_note("bothy: %s", also.text);
    return err_wrap(err, "%s", cluster->dir);
}

static void report(const struct cluster *cluster, bool started, bool json) {
    struct err err;
    scoped(drop_mem) char *profile = profile_save(&cluster->settings, &err);
    if (!profile) output_note("No profile was saved (%s); use the variables that `bothy env` prints", err.text);
    struct short_text url = cluster_url(&cluster->settings);
    unsigned nodes = (unsigned)cluster->settings.nodes;
    if (json) {
        scoped(drop_mem) char *dir = text_from_os(cluster->dir), *path = profile ? text_from_os(profile) : NULL;
        output_json(json_pack("{ss ss si sb ss?}", "dir", dir, "url", url.text, "nodes", (int)nodes, "started", started,
                              "profile", path));
        return;
    }
    output_line("The cluster in %s is %sup at %s, with %u node%s.", cluster->dir, started ? "" : "already ", url.text,
                nodes, nodes == 1 ? "" : "s");
    if (profile) output_line("Your profile for it is %s", profile);
}

static int run_up(const struct args *args, struct err *err) {
    scoped(cluster_close) struct cluster cluster = { 0 };
    if (cluster_open(args, CLUSTER_CREATE, &cluster, err) < 0 || cluster_apply_address(&cluster, args, err) < 0 ||
        cluster_apply_nodes(&cluster, args, err) < 0)
        return -1;
    bool keep = !args_flag(args, "restart") && process_holding(SUPERVISOR_LOCK);
    if (keep && cluster.changed)
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "the cluster in %s is already up with another address, port or number of nodes; add --restart "
                       "to change them",
                       cluster.dir);
    scoped(drop_mem) const char **images = args_values(args, "image");
    for (const char **name = images; *name; name++) {
        int added = image_add(*name, err);
        if (added < 0) return -1;
        keep &= !added; /* A node looks for images as it starts. */
    }
    if (keep && !certificates_are_fresh(time(NULL))) {
        output_note("Renewing the certificate, and restarting the programs to use it. Workspaces keep running.");
        keep = false;
    }
    if (keep && enrol(&cluster.settings, err) < 0)
        return err_wrap(err, "the cluster in %s is started but not ready", cluster.dir);
    if (!keep && start(&cluster, err) < 0) return -1;
    report(&cluster, !keep, args->json);
    return 0;
}

const struct command up_command = {
    .name = "up",
    .summary = "start a cluster on this machine",
    .details = "It returns when a sandbox can run, and saves a profile for you. The options are remembered.\n",
    .options =
        (const struct command_option[]){
            CLUSTER_OPTION_DIR,
            CLUSTER_OPTION_PORT,
            CLUSTER_OPTION_LISTEN,
            { .name = "nodes", .value = "N", .help = "how many nodelets to run (at first 1)" },
            { .name = "image",
              .value = "data|browser",
              .help = "make that image too, if it is missing; may be repeated" },
            { .name = "restart", .help = "start the programs anew if they are running; workspaces keep running" },
            { 0 },
        },
    .run = run_up,
};

static int run_supervise(const struct args *args, struct err *err) {
    if (getenv("BOTHY_READY_FD")) return supervisor_main();
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "only `bothy up` starts the supervisor; run that instead");
}

/* It works in the directory that it inherits. The word is there for `ps` to show. */
const struct command supervise_command = {
    .name = "supervise",
    .words = "DIR",
    .summary = "keep a cluster's programs running",
    .words_min = 1,
    .words_max = 1,
    .hidden = true,
    .run = run_supervise,
};
