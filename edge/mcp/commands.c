/* The tools for commands and services, and their output. */
#include "edge/mcp/clip.h"
#include "edge/mcp/tool.h"

#include <inttypes.h>
#include <sys/param.h>

#define WAIT_S_DEFAULT 50 /* Clients commonly give up after a minute. */
#define WAIT_S_MAX 3600
#define PAGE_BYTES 16000

static const char *const stream_names[] = { "stdout", "stderr" };

/* A command's output, or a service's. */
struct source {
    enum method_id method;
    const char *key, *value;
};

static struct source source_of(const char *process_id, const char *service) {
    return process_id ? (struct source){ METHOD_PROCESS_READ, "process_id", process_id }
                      : (struct source){ METHOD_SERVICE_READ, "service", service };
}

struct reading {
    struct clip clips[2];
    Bothy__V1__Exited *exited;
};

static int take_output(void *ctx, const void *response, struct err *err) {
    struct reading *reading = ctx;
    for (size_t i = 0; i < COUNT_OF(stream_names); i++) {
        const Bothy__V1__OutputPart *part = message_get_message(response, stream_names[i]);
        if (part) clip_add(&reading->clips[i], part->offset_bytes, slice_of_bytes(part->content));
    }
    const void *exited = message_get_message(response, "exited");
    if (exited && !reading->exited) reading->exited = message_clone(exited);
    return 0;
}

static void say_ending(struct use *use, const Bothy__V1__Exited *exited) {
    SAY(use, "Exit code %d%s%s\n", exited->exit_code, exited->interruption ? ": " : "",
        exited->interruption ? exited->interruption->message : "");
    for (size_t i = 0; i < exited->n_denials; i++) {
        const Bothy__V1__Denial *denial = exited->denials[i];
        SAY(use, "It could not reach %s: %s%s%s\n", denial->host, denial->message,
            denial->rule[0] ? ". allow_hosts can add " : "", denial->rule);
    }
}

/* Takes `exited`, which may be NULL. */
static int say_output(struct use *use, struct source source, Bothy__V1__Exited *exited) {
    struct reading reading = { .exited = exited };
    int rc = errand_call(use->errand, source.method,
                         json_pack("{ss ss}", "workspace", use->workspace, source.key, source.value), take_output,
                         &reading, &use->err);
    if (reading.exited)
        say_ending(use, reading.exited);
    else if (rc == 0 && source.method == METHOD_PROCESS_READ)
        SAY(use, "It is still running. Give process_id=%s to logs to see more, or to stop to end it.\n", source.value);
    for (size_t i = 0; i < COUNT_OF(stream_names); i++) {
        scoped(drop_mem) char *how = mem_printf("logs with %s=%s stream=%s", source.key, source.value, stream_names[i]);
        if (reading.clips[i].end) SAY(use, "--- %s\n", stream_names[i]);
        if (reading.clips[i].end) clip_write(&reading.clips[i], how, &use->text);
        clip_free(&reading.clips[i]);
    }
    message_free(reading.exited);
    return rc;
}

/* The end that a wait gives says what was denied, which that of a read does not. */
static int say_after_wait(struct use *use, const char *process_id, uint64_t fallback_s) {
    uint64_t wait_s = MIN(use_number(use, "wait_seconds", fallback_s), WAIT_S_MAX);
    scoped(drop_message) Bothy__V1__ProcessServiceWaitResponse *waited =
        ASK(use, PROCESS_WAIT, "{ss ss so}", "workspace", use->workspace, "process_id", process_id, "timeout",
            json_sprintf("%" PRIu64 ".001s", wait_s));
    if (!waited && use->err.reason != ERR_DEADLINE_EXCEEDED) return -1;
    return say_output(use, source_of(process_id, NULL),
                      waited && waited->process ? take_ptr(&waited->process->exited) : NULL);
}

static int exec(struct use *use) {
    scoped(drop_message) Bothy__V1__ProcessServiceStartResponse *started =
        ASK(use, PROCESS_START, "{ss sO sO* sO*}", "workspace", use->workspace, "shell", ARGUMENT(use, "command"),
            "cwd", ARGUMENT(use, "cwd"), "env", ARGUMENT(use, "env"));
    return started ? say_after_wait(use, started->process_id, WAIT_S_DEFAULT) : -1;
}

struct paging {
    struct use *use;
    const char *stream;
    uint64_t end; /* After the last byte that was shown. */
    bool has_more;
};

static int take_page(void *ctx, const void *response, struct err *err) {
    struct paging *paging = ctx;
    const Bothy__V1__OutputPart *part = message_get_message(response, paging->stream);
    if (!part) return 0;
    if (part->dropped_bytes) SAY(paging->use, "[%" PRIu64 " bytes are no longer kept.]\n", part->dropped_bytes);
    size_t len = MIN(part->content.len, PAGE_BYTES - MIN(paging->use->text.len, PAGE_BYTES));
    buf_append(&paging->use->text, slice_of(part->content.data, len));
    paging->end = part->offset_bytes + len;
    return paging->has_more = len < part->content.len;
}

static int choose_source(struct use *use, struct source *ret_source) {
    *ret_source = source_of(use_text(use, "process_id", NULL), use_text(use, "service", NULL));
    return !ARGUMENT(use, "process_id") != !ARGUMENT(use, "service")
               ? 0
               : err_set(&use->err, ERR_INVALID_ARGUMENT, 0, "give either `service` or `process_id`");
}

static int logs(struct use *use) {
    struct source source;
    if (choose_source(use, &source) < 0) return -1;
    if (!ARGUMENT(use, "offset_bytes"))
        return ARGUMENT(use, "process_id") && ARGUMENT(use, "wait_seconds") ? say_after_wait(use, source.value, 0)
                                                                            : say_output(use, source, NULL);
    struct paging paging = { use, use_text(use, "stream", "stdout"), use_number(use, "offset_bytes", 0) };
    if (!text_equal(paging.stream, "stdout") && !text_equal(paging.stream, "stderr"))
        return err_set(&use->err, ERR_INVALID_ARGUMENT, 0, "`stream` is stdout or stderr");
    json_t *request = json_pack("{ss ss s+I}", "workspace", use->workspace, source.key, source.value, paging.stream,
                                "_offset_bytes", (json_int_t)paging.end);
    if (errand_call(use->errand, source.method, request, take_page, &paging, &use->err) < 0) return -1;
    SAY(use, "\n[%s offset_bytes=%" PRIu64 "]\n",
        paging.has_more ? "There is more, from" : "That is all so far. More would be at", paging.end);
    return 0;
}

static int stop(struct use *use) {
    struct source source;
    if (choose_source(use, &source) < 0) return -1;
    if ((source.method == METHOD_SERVICE_READ
             ? TELL(use, SERVICE_STOP, "{ss ss}", "workspace", use->workspace, "service", source.value)
             : TELL(use, PROCESS_SIGNAL, "{ss ss sb}", "workspace", use->workspace, "process_id", source.value,
                    "cancel", true)) < 0)
        return -1;
    SAY(use, "It has been told to end.\n");
    return 0;
}

static int start_service(struct use *use) {
    const char *name = use_text(use, "service", "app");
    json_int_t port = (json_int_t)use_number(use, "port", 0);
    json_t *readiness =
        port ? json_pack("{sI so}", "port", port, "timeout", json_sprintf("%ds", WAIT_S_DEFAULT)) : NULL;
    json_t *spec = json_pack("{sO sO* sO* so*}", "shell", ARGUMENT(use, "command"), "cwd", ARGUMENT(use, "cwd"), "env",
                             ARGUMENT(use, "env"), "readiness", readiness);
    /* One that is the same as before would be left running, with the old code. */
    if (TELL(use, SERVICE_STOP, "{ss ss}", "workspace", use->workspace, "service", name) < 0 &&
        use->err.reason != ERR_SERVICE_NOT_FOUND)
        return json_decref(spec), -1;
    if (TELL(use, SERVICE_CREATE, "{ss ss so sb}", "workspace", use->workspace, "name", name, "spec", spec, "replace",
             true) < 0)
        return -1;
    if (TELL(use, SERVICE_START, "{ss ss sb}", "workspace", use->workspace, "service", name, "wait_ready", true) < 0) {
        struct err why = use->err;
        (void)say_output(use, source_of(NULL, name), NULL);
        return use->err = why, -1;
    }
    SAY(use, "The service %s is running.\n", name);
    if (!port) return 0;
    scoped(drop_message) Bothy__V1__RouteServiceCreateResponse *made = ASK(
        use, ROUTE_CREATE, "{ss sI sb}", "workspace", use->workspace, "port", port, "public", use_flag(use, "public"));
    if (made && made->route)
        SAY(use, "%s\n%s\n", made->route->url,
            use_flag(use, "public") ? "Anyone can open it."
                                    : "It is private. share_link gives a link that lets someone in.");
    return made ? 0 : -1;
}

/* clang-format off */
#define PLACE_PARAMETERS \
    { "cwd", TAKES_TEXT, "Its directory. Default /workspace." }, \
    { "env", TAKES_TEXT_MAP, "More environment variables." }
#define SOURCE_PARAMETERS \
    { "service", TAKES_TEXT, "A service's name." }, \
    { "process_id", TAKES_TEXT, "Instead of service: a command's id, from exec." }

const struct tool command_tools[] = {
    { "exec",
      "Runs a shell command in a workspace, with no input, and gives its exit code and output. The middle of a long "
      "output is left out. One that outlasts wait_seconds goes on running. For a server, use start_service.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "command", TAKES_TEXT, "For bash.", true },
                 PLACE_PARAMETERS,
                 { "wait_seconds", TAKES_NUMBER, "How long to wait for its end. Default 50." }),
      METHOD_PROCESS_START, MAY_DESTROY, exec },
    { "start_service",
      "Starts a server and keeps it running, in place of any service of that name; so call it again to restart one. With "
      "a port, it waits until that is open and gives the live URL. If the server fails, it gives the log.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "command", TAKES_TEXT, "For bash. It must stay in the foreground.", true },
                 { "port", TAKES_NUMBER, "Where it listens for HTTP, on any address." },
                 { "public", TAKES_FLAG, "Let anyone open the URL. Default false." },
                 { "service", TAKES_TEXT, "Its name. Default app." },
                 PLACE_PARAMETERS),
      METHOD_SERVICE_CREATE, MAY_DESTROY, start_service },
    { "logs",
      "Gives the start and the end of what a service or a command has written; or with offset_bytes, one page of it.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 SOURCE_PARAMETERS,
                 { "offset_bytes", TAKES_NUMBER, "Where the page begins in the stream." },
                 { "stream", TAKES_TEXT, "With offset_bytes: stdout, the default, or stderr." },
                 { "wait_seconds", TAKES_NUMBER, "With process_id: first wait so long for its end. Default 0." }),
      METHOD_PROCESS_READ, ONLY_READS, logs },
    { "stop", "Ends a service, or a command that is still running.",
      PARAMETERS(WORKSPACE_PARAMETER, SOURCE_PARAMETERS),
      METHOD_PROCESS_SIGNAL, MAY_DESTROY, stop },
    { 0 },
};
/* clang-format on */
