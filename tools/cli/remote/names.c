#include "tools/cli/remote/names.h"

#include "common/base/text.h"
#include "proto/wire/method.h"
#include "tools/cli/frame/complete.h"
#include "tools/cli/frame/output.h"

#define PATIENCE_MS 1500

static const struct listing {
    const char *kind, *method, *list, *field;
} listings[] = {
    { "workspace", "WorkspaceService/List", "workspaces", "name" },
    { "project", "ProjectService/List", "projects", "name" },
    { "IMAGE", "ImageService/List", "images", "name" },
    { "VOLUME", "VolumeService/List", "volumes", "name" },
    { "SECRET", "SecretService/List", "secrets", "name" },
    { "BUILD", "BuildService/List", "builds", "id" },
    { "RELEASE", "ReleaseService/List", "releases", "id" },
    { "ENVIRONMENT", "EnvironmentService/List", "environments", "name" },
};

/* NAME is a workspace that exists, unless the command is about something else. */
static bool names_a_workspace(const struct command *command) {
    static const char *const others[] = { "create",   "admin ",   "project ", "principal ",
                                          "webhook ", "trigger ", "budget ",  "token " };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_after(command->name, others[i])) return false;
    return true;
}

static void offer_listed(const struct listing *listing, const char *typed, struct buf *out) {
    struct bothy *client = bothy_open(BOTHY_OPTIONS(bothy_settings, .timeout_ms = PATIENCE_MS), NULL);
    const char *text = client ? bothy_call_json(client, listing->method, "{\"pageSize\": 1000}", NULL) : NULL;
    json_auto_t *response = text ? json_loads(text, 0, NULL) : NULL;
    const json_t *items = json_object_get(response, listing->list);
    for (size_t i = 0; i < json_array_size(items); i++)
        complete_offer(out, typed, json_string_value(json_object_get(json_array_get(items, i), listing->field)) ?: "");
    bothy_free(text);
    bothy_close(client);
}

void names_offer(const struct command *command, const char *kind, const char *typed, struct buf *out) {
    if (command->audience == FOR_THIS_MACHINE) return;
    if (text_equal(kind, "NAME") && names_a_workspace(command)) kind = "workspace";
    for (enum method_id id = 0; text_equal(kind, "METHOD") && id < METHOD_COUNT; id++)
        if (method_get(id)->scope != SCOPE_NONE) complete_offer(out, typed, method_name(method_get(id)).text);
    for (size_t i = 0; i < COUNT_OF(listings); i++)
        if (text_equal(kind, listings[i].kind)) offer_listed(&listings[i], typed, out);
}
