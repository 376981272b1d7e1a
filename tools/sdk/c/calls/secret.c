/* SecretService. */
#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/client.h"
#include "tools/sdk/c/core/member.h"
#include "tools/sdk/c/include/bothy.h"

static void describe_rule(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__SecretRule *from = message;
    *(struct bothy_secret_rule *)item = (struct bothy_secret_rule){
        .size = sizeof(struct bothy_secret_rule),
        .host = from->host,
        .methods = result_strings(pool, from->methods, from->n_methods),
        .paths = result_strings(pool, from->paths, from->n_paths),
        .header = from->header,
        .format = from->format,
        .basic_user = from->basic_user,
    };
}

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    static const struct result_type rule_type = { sizeof(struct bothy_secret_rule), describe_rule };
    const Bothy__V1__Secret *from = message;
    *(struct bothy_secret *)item = (struct bothy_secret){
        .name = from->name,
        .tenant = from->tenant,
        .project = from->project,
        .env = from->env,
        .rules = result_members(pool, from, "rules", &rule_type),
        .unconfirmed_nodes = result_names(pool, response, "unconfirmed_nodes"),
        .create_time_us = result_time_us(from->create_time),
        .update_time_us = result_time_us(from->update_time),
        .version = from->version,
        .exposed = from->exposed,
    };
}

static const struct result_type secret_type = { sizeof(struct bothy_secret), describe };

static int set_rules(struct pool *pool, void *request, const struct bothy_secret_rule *const *rules, struct err *err) {
    size_t count = 0;
    while (rules && rules[count]) count++;
    Bothy__V1__SecretRule **messages = pool_alloc(pool, count + 1, sizeof *messages);
    for (size_t i = 0; i < count; i++) {
        struct bothy_secret_rule rule;
        if (options_read(&rule, rules[i], err) < 0) return -1;
        Bothy__V1__SecretRule *message = messages[i] = request_message(pool, &bothy__v1__secret_rule__descriptor);
        message->host = request_text(pool, rule.host);
        request_set_strings(pool, message, "methods", rule.methods);
        request_set_strings(pool, message, "paths", rule.paths);
        message->header = request_text(pool, rule.header);
        message->format = request_text(pool, rule.format);
        message->basic_user = request_text(pool, rule.basic_user);
    }
    member_set_list(request, "rules", messages, count);
    return 0;
}

const struct bothy_secret *bothy_secret_set(struct bothy *client, const char *name, const char *value,
                                            const struct bothy_secret_options *given, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__SecretServiceSetRequest request = BOTHY__V1__SECRET_SERVICE_SET_REQUEST__INIT;
    struct bothy_secret_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0 || set_rules(&pool, &request, options.rules, &err) < 0)
        return client_refuse(client, &err, error);
    request.name = (char *)name;
    request.project = (char *)options.project;
    request.value = (char *)value;
    request.env = (char *)options.env;
    request.exposed = options.exposed;
    return client_get(client, METHOD_SECRET_SET, &request, &secret_type, error);
}

/* If this fails, the public function has ended. */
static int set_project(struct bothy *client, void *request, const struct bothy_secret_options *given,
                       struct bothy_error *error) {
    struct bothy_secret_options options;
    struct err err;
    int rc = options_read(&options, given, &err);
    if (rc == 0 && (options.rules || options.env || options.exposed))
        rc = err_set(&err, ERR_INVALID_ARGUMENT, 0,
                     "only bothy_secret_set takes rules, env and exposed; leave them out");
    if (rc < 0) return client_end(client, -1, &err, error);
    MEMBER(request, "project", const char *) = options.project;
    return 0;
}

const struct bothy_secret *bothy_secret_rotate(struct bothy *client, const char *name, const char *value,
                                               const struct bothy_secret_options *options, struct bothy_error *error) {
    Bothy__V1__SecretServiceRotateRequest request = BOTHY__V1__SECRET_SERVICE_ROTATE_REQUEST__INIT;
    request.name = (char *)name;
    request.value = (char *)value;
    if (set_project(client, &request, options, error) < 0) return NULL;
    return client_get(client, METHOD_SECRET_ROTATE, &request, &secret_type, error);
}

const struct bothy_secret_list *bothy_secret_list(struct bothy *client, const struct bothy_secret_options *options,
                                                  struct bothy_error *error) {
    Bothy__V1__SecretServiceListRequest request = BOTHY__V1__SECRET_SERVICE_LIST_REQUEST__INIT;
    if (set_project(client, &request, options, error) < 0) return NULL;
    return client_list(client, METHOD_SECRET_LIST, &request, &secret_type, error);
}

static void describe_deletion(struct pool *pool, const void *message, const void *response, void *item) {
    ((struct bothy_secret_deletion *)item)->unconfirmed_nodes = result_names(pool, response, "unconfirmed_nodes");
}

const struct bothy_secret_deletion *bothy_secret_delete(struct bothy *client, const char *name,
                                                        const struct bothy_secret_options *options,
                                                        struct bothy_error *error) {
    static const struct result_type deletion_type = { sizeof(struct bothy_secret_deletion), describe_deletion };
    Bothy__V1__SecretServiceDeleteRequest request = BOTHY__V1__SECRET_SERVICE_DELETE_REQUEST__INIT;
    request.name = (char *)name;
    if (set_project(client, &request, options, error) < 0) return NULL;
    return client_get(client, METHOD_SECRET_DELETE, &request, &deletion_type, error);
}
