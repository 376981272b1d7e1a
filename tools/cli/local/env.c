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

struct variable {
    const char *name, *value;
};

static int print_all(const struct args *args, const struct variable *variables) {
    json_t *object = args->json ? json_object() : NULL;
    for (; variables->name; variables++) {
        scoped(drop_mem) char *text = text_from_os(variables->value);
        if (object)
            json_object_set_new(object, variables->name, json_string(text));
        else
            print_export(variables->name, variables->value);
    }
    if (object) output_json(object);
    return 0;
}

/* The domain is set only so that nothing falls back to E2B's own hosts: each sandbox is given the real one. */
static int print_for_e2b(const struct args *args, const char *url, const char *token, const char *ca) {
    size_t len = strlen(url);
    scoped(drop_mem) char *base = mem_copy(url, len - (url[len - 1] == '/')), *api = mem_printf("%s/e2b", base);
    return print_all(args, (const struct variable[]){ { "E2B_API_KEY", token },
                                                      { "E2B_API_URL", api },
                                                      { "E2B_SANDBOX_URL", base },
                                                      { "E2B_VOLUME_API_URL", api },
                                                      { "E2B_DOMAIN", text_after(base, "https://") ?: base },
                                                      { ca[0] ? "NODE_EXTRA_CA_CERTS" : NULL, ca },
                                                      { 0 } });
}

static int print_for_e2b_as_client(const struct args *args, struct err *err) {
    struct bothy_error error;
    struct bothy *client = bothy_open(NULL, &error);
    if (!client) return err_from_sdk(err, &error);
    const struct bothy_settings *settings = bothy_get_settings(client);
    int rc = settings->token && settings->token[0]
                 ? print_for_e2b(args, settings->url, settings->token, settings->ca_file ?: "")
                 : err_set(err, ERR_UNAUTHENTICATED, 0,
                           "there is no token; set BOTHY_TOKEN, or name a cluster on this machine with --dir");
    bothy_close(client);
    return rc;
}

static int run_env(const struct args *args, struct err *err) {
    if (args_flag(args, "e2b") && !args_flag(args, "dir")) return print_for_e2b_as_client(args, err);
    scoped(cluster_close) struct cluster cluster = { 0 };
    if (cluster_open_existing(args, &cluster, err) < 0) return -1;
    scoped(drop_mem) char *token = fs_read_line(TENANT_TOKEN_FILE, err);
    scoped(drop_mem) char *admin_token = token ? fs_read_line(OPERATOR_TOKEN_FILE, err) : NULL;
    if (!admin_token) return err_wrap(err, "the cluster in %s lacks a token, which `bothy up` will make", cluster.dir);
    scoped(drop_mem) char *ca = mem_printf("%s/" CA_FILE, cluster.dir);
    struct short_text url = cluster_url(&cluster.settings);
    if (args_flag(args, "e2b")) return print_for_e2b(args, url.text, token, ca);
    return print_all(args, (const struct variable[]){ { "BOTHY_URL", url.text },
                                                      { "BOTHY_TOKEN", token },
                                                      { "BOTHY_CA", ca },
                                                      { "BOTHY_ADMIN_TOKEN", admin_token },
                                                      { 0 } });
}

const struct command env_command = {
    .name = "env",
    .summary = "print the variables that lead a client to the cluster on this machine",
    .details = "They are for tenant `default` and the operator. Use them with: eval \"$(sudo bothy env)\"\n\n"
               "With --e2b and no --dir, they are for the cluster and token that the other commands would use.\n",
    .options = (const struct command_option[]){ CLUSTER_OPTION_DIR,
                                                { "e2b", NULL, "print those that E2B's SDKs read instead", 0 },
                                                { 0 } },
    .run = run_env,
};
