#include "common/base/mem.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/cluster/cluster.h"
#include "tools/cli/local/commands.h"

#include "common/base/fs.h"
#include <stdio.h>

/* The line is meant for `eval`, so the value is quoted unless no shell could misread it. */
static void print_export(const char *name, const char *value) {
    bool plain = !value[strspn(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:")];
    printf("export %s=%s", name, plain ? "" : "'");
    for (const char *c = value; *c; c++) printf(*c == '\'' ? "'\\%c'" : "%c", *c);
    puts(plain ? "" : "'");
}

static int run_env(const struct args *args, struct err *err) {
    scoped(cluster_close) struct cluster cluster = { 0 };
    if (cluster_open_existing(args, &cluster, err) < 0) return -1;
    scoped(drop_mem) char *token = fs_read_line(TENANT_TOKEN_FILE, err);
    scoped(drop_mem) char *admin_token = token ? fs_read_line(OPERATOR_TOKEN_FILE, err) : NULL;
    if (!admin_token) return err_wrap(err, "the cluster in %s lacks a token, which `bothy up` will make", cluster.dir);
    scoped(drop_mem) char *ca = mem_printf("%s/" CA_FILE, cluster.dir);
    struct short_text url = cluster_url(&cluster.settings);
    const struct {
        const char *name, *value;
    } variables[] = {
        { "BOTHY_URL", url.text }, { "BOTHY_TOKEN", token }, { "BOTHY_CA", ca }, { "BOTHY_ADMIN_TOKEN", admin_token }
    };
    json_t *object = args->json ? json_object() : NULL;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        scoped(drop_mem) char *text = text_from_os(variables[i].value);
        if (object)
            json_object_set_new(object, variables[i].name, json_string(text));
        else
            print_export(variables[i].name, variables[i].value);
    }
    if (object) output_json(object);
    return 0;
}

const struct command env_command = {
    .name = "env",
    .summary = "print the variables that lead a client to the cluster on this machine",
    .details = "They are for tenant `default` and the operator. Use them with: eval \"$(sudo bothy env)\"\n",
    .options = (const struct command_option[]){ CLUSTER_OPTION_DIR, { 0 } },
    .run = run_env,
};
