#include "common/base/mem.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/cluster/profile.h"
#include "tools/cli/local/cluster/programs.h"
#include "tools/cli/local/commands.h"

static int run_down(const struct args *args, struct err *err) {
    scoped(cluster_close) struct cluster cluster = { 0 };
    if (cluster_open(args, CLUSTER_CHANGE, &cluster, err) < 0) return -1;
    if (cluster.exists && programs_halt(&cluster.settings, err) < 0) return err_wrap(err, "%s", cluster.dir);
    bool purge = cluster.exists && args_flag(args, "purge");
    if (purge) {
        profile_forget();
        if (cluster_remove(&cluster, err) < 0) return -1;
    }
    scoped(drop_mem) char *dir = text_from_os(cluster.dir);
    if (args->json)
        output_json(json_pack("{ss sb sb}", "dir", dir, "found", cluster.exists, "purged", purge));
    else if (cluster.exists)
        output_line("The cluster in %s is down, and its data is %s.", cluster.dir, purge ? "removed" : "kept");
    else
        output_line("There is no cluster in %s.", cluster.dir);
    return 0;
}

const struct command down_command = {
    .name = "down",
    .summary = "stop the cluster on this machine",
    .details = "Every process in its workspaces ends. Their files, and tenants, tokens and usage, are kept.\n",
    .options =
        (const struct command_option[]){
            CLUSTER_OPTION_DIR,
            { .name = "purge", .help = "also remove the directory, with all its data, and your profile for it" },
            { 0 },
        },
    .run = run_down,
};
