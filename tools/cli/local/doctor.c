#include "common/base/mem.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/checks.h"
#include "tools/cli/local/commands.h"

struct findings {
    json_t *checks; /* NULL if they are printed as they come. */
    size_t failures;
};

static void note(void *ctx, const char *name, const struct err *problem) {
    struct findings *findings = ctx;
    findings->failures += problem != NULL;
    if (findings->checks)
        json_array_append_new(findings->checks, json_pack("{ss sb ss*}", "name", name, "ok", !problem, "message",
                                                          problem ? problem->text : NULL));
    else if (problem)
        output_line("FAIL  %s: %s", name, problem->text);
    else
        output_line("ok    %s", name);
}

static int run_doctor(const struct args *args, struct err *err) {
    scoped(cluster_close) struct cluster cluster = { 0 };
    bool root = cluster_require_root(err) == 0;
    bool opened = root && cluster_open(args, CLUSTER_READ, &cluster, err) == 0;
    if (opened && cluster_apply_address(&cluster, args, err) < 0) return -1;
    struct findings findings = { .checks = args->json ? json_array() : NULL };
    note(&findings, "root", root ? NULL : err);
    if (root) note(&findings, "directory", opened ? NULL : err);
    if (opened) checks_run(&cluster, note, &findings);
    if (args->json) output_json(json_pack("{sb so}", "ok", findings.failures == 0, "checks", findings.checks));
    return findings.failures > 0;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check that this machine can run a cluster",
    .details = "It changes nothing, and exits with 1 if a check fails.\n",
    .options = (const struct command_option[]){ CLUSTER_OPTION_DIR, CLUSTER_OPTION_PORT, CLUSTER_OPTION_LISTEN, { 0 } },
    .run = run_doctor,
};
