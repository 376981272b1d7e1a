#include "edge/mcp/mcp.h"

#include "common/base/text.h"
#include "edge/api/failure.h"
#include "edge/mcp/tool.h"
#include "proto/json.h"

enum { RPC_NOT_JSON = -32700, RPC_BAD_REQUEST = -32600, RPC_NO_METHOD = -32601, RPC_BAD_PARAMETERS = -32602 };

static const char *const versions[] = { "2025-11-25", "2025-06-18", "2025-03-26" }; /* The newest first. */
static const struct tool *const families[] = { workspace_tools, command_tools, file_tools,
                                               code_tools,      task_tools,    review_tools };

static const char instructions[] =
    "bothy gives you workspaces: Linux machines whose files last, with Python, Node, git, a C compiler and sudo. Make "
    "one "
    "with create_workspace, put code in it with write_files, try it with exec, and serve it with start_service. A "
    "workspace has no network until hosts are allowed. One that is idle sleeps, and wakes by itself. If you "
    "have the tool finish_task and no start_task, you are doing a task: call get_task first.";

static const char *known_version(const char *wanted) {
    for (size_t i = 0; wanted && i < COUNT_OF(versions); i++)
        if (text_equal(versions[i], wanted)) return versions[i];
    return NULL;
}

static json_t *introduce(const json_t *parameters) {
    return json_pack("{ss s{s{}} s{ss ss} ss}", "protocolVersion",
                     known_version(json_string_value(json_object_get(parameters, "protocolVersion"))) ?: versions[0],
                     "capabilities", "tools", "serverInfo", "name", "bothy", "version", BOTHY_VERSION, "instructions",
                     instructions);
}

static json_t *list_tools(const struct errand *errand) {
    json_t *listed = json_array();
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct tool *tool = families[i]; tool->name; tool++)
            if (errand_may(errand, tool->method)) json_array_append_new(listed, tool_describe(tool));
    return json_pack("{so}", "tools", listed);
}

static const struct tool *find_tool(const char *name) {
    for (size_t i = 0; name && i < COUNT_OF(families); i++)
        for (const struct tool *tool = families[i]; tool->name; tool++)
            if (text_equal(tool->name, name)) return tool;
    return NULL;
}

static json_t *refusal(json_t *id, int code, const char *message) {
    return json_pack("{ss sO? s{si ss}}", "jsonrpc", "2.0", "id", id, "error", "code", code, "message", message);
}

static json_t *answer(struct errand *errand, json_t *id, const char *method, const json_t *parameters) {
    const struct tool *tool = find_tool(json_string_value(json_object_get(parameters, "name")));
    bool is_call = text_equal(method, "tools/call");
    if (is_call && !tool) return refusal(id, RPC_BAD_PARAMETERS, "there is no such tool; tools/list names them");
    json_t *result = is_call ? tool_use(tool, errand, json_object_get(parameters, "arguments"))
                     : text_equal(method, "initialize") ? introduce(parameters)
                     : text_equal(method, "tools/list") ? list_tools(errand)
                     : text_equal(method, "ping")       ? json_object()
                                                        : NULL;
    return result ? json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result)
                  : refusal(id, RPC_NO_METHOD, "this server has only tools");
}

static int take_message(struct errand *errand, struct err *err) {
    scoped(buf_free) struct buf body = { 0 };
    if (errand_read_body(errand, MCP_MESSAGE_BYTES_MAX, &body, err) < 0) return -1;
    struct err why;
    json_auto_t *message = json_parse_bounded(buf_slice(&body), &why);
    json_t *id = json_object_get(message, "id");
    const char *method = json_string_value(json_object_get(message, "method"));
    if (!message)
        errand_reply(errand, 400, refusal(NULL, RPC_NOT_JSON, why.text));
    else if (!json_is_string(json_object_get(message, "jsonrpc")) || (id && !json_is_string(id) && !json_is_number(id)))
        errand_reply(errand, 400, refusal(NULL, RPC_BAD_REQUEST, "send one JSON-RPC 2.0 message, and no batch"));
    else if (!id || !method) /* A notification, or an answer. */
        errand_reply(errand, 202, NULL);
    else
        errand_reply(errand, 200, answer(errand, id, method, json_object_get(message, "params")));
    return 0;
}

bool mcp_serve(struct errands *errands, const struct map *origins, struct http_exchange *exchange, const char *path) {
    if (!text_equal(path, "/mcp")) return false;
    const struct http_head *head = http_head(exchange);
    const char *origin = http_field(head->fields, "origin"),
               *version = http_field(head->fields, "mcp-protocol-version");
    if (origin && !map_get(origins, origin) && !map_get(origins, "*"))
        failure_reply(
            exchange, 403,
            &(struct err){ ERR_CROSS_ORIGIN,
                           "that site's pages may not call the API; ask the operator to add it to `api_origins`" },
            NULL);
    else if (!text_equal(head->method, "POST"))
        failure_reply(exchange, 405,
                      &(struct err){ ERR_UNIMPLEMENTED, "there is no session or stream; POST each message" },
                      &(struct http_field){ "allow", "POST" });
    else if (version && !known_version(version))
        failure_reply(exchange, 400,
                      &(struct err){ ERR_UNSUPPORTED_VERSION,
                                     "that version of MCP is not served; use the one that `initialize` gives" },
                      NULL);
    else
        errand_start(errands, exchange,
                     (struct errand_terms){ .token = admission_bearer(http_field(head->fields, "authorization")),
                                            .run = take_message });
    return true;
}
