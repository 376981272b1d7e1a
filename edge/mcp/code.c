/* The tools for the code interpreter and the browser. */
#include "edge/mcp/clip.h"
#include "edge/mcp/tool.h"

#include <inttypes.h>
#include <sys/param.h>

#define TIMEOUT_S_DEFAULT 50 /* Clients commonly give up after a minute. */
#define PICTURES_MAX 4
#define ERRORS_MAX 20
#define BROWSER_MEMORY_BYTES (1 * GIB)

typedef Bothy__V1__CodeServiceRunResponse CodeEvent;
#define CODE_EVENT(name) BOTHY__V1__CODE_SERVICE_RUN_RESPONSE__EVENT_##name

struct run {
    struct use *use;
    struct clip output, values;
    Bothy__V1__CodeError *error;
};

static void add_text(struct clip *clip, const char *text) {
    clip_add(clip, clip->end, slice_str(text));
    clip_add(clip, clip->end, slice_str("\n"));
}

static int take_event(void *ctx, const void *response, struct err *err) {
    struct run *run = ctx;
    const CodeEvent *event = response;
    if (event->event_case == CODE_EVENT(STDOUT) || event->event_case == CODE_EVENT(STDERR))
        clip_add(&run->output, run->output.end, slice_of_bytes(event->stdout));
    if (event->event_case == CODE_EVENT(ERROR) && !run->error) run->error = message_clone(event->error);
    if (event->event_case != CODE_EVENT(VALUE)) return 0;
    const Bothy__V1__CodeValue *value = event->value;
    bool is_picture = value->png.len || value->jpeg.len, has_room = json_array_size(run->use->pictures) < PICTURES_MAX;
    add_text(&run->values, is_picture && !has_room ? "[A picture is left out; draw fewer at once.]" : value->text);
    if (!is_picture || !has_room) return 0;
    ProtobufCBinaryData picture = value->png.len ? value->png : value->jpeg;
    use_add_picture(run->use, value->png.len ? "image/png" : "image/jpeg", slice_of_bytes(picture));
    return errand_hold(run->use->errand, picture.len, err);
}

static void say_clip(struct use *use, const char *heading, struct clip *clip) {
    if (clip->end) SAY(use, "--- %s\n", heading);
    if (clip->end) clip_write(clip, NULL, &use->text);
    clip_free(clip);
}

static int run_code(struct use *use) {
    const char *language = use_text(use, "language", "python");
    if (!text_equal(language, "python") && !text_equal(language, "javascript"))
        return err_set(&use->err, ERR_INVALID_ARGUMENT, 0, "`language` is python or javascript");
    struct run run = { use };
    int rc = errand_call(
        use->errand, METHOD_CODE_RUN,
        json_pack("{ss sO ss so}", "workspace", use->workspace, "code", ARGUMENT(use, "code"), "context", language,
                  "timeout",
                  json_sprintf("%" PRIu64 "s", MIN(use_number(use, "timeout_seconds", 0), 3600) ?: TIMEOUT_S_DEFAULT)),
        take_event, &run, &use->err);
    struct clip failure = { 0 };
    if (run.error && run.error->traceback[0]) add_text(&failure, run.error->traceback);
    if (run.error && !strstr(run.error->traceback, run.error->message)) add_text(&failure, run.error->message);
    say_clip(use, "output", &run.output);
    say_clip(use, "value", &run.values);
    say_clip(use, "error", &failure);
    message_free(run.error);
    if (rc == 0 && !use->text.len) SAY(use, "It ran, and showed nothing.\n");
    return rc;
}

/* The project's own, so that the app's workspace needs no Chromium. The caller frees its name. */
static char *make_browser(struct use *use, const char *project) {
    scoped(drop_mem) char *name = mem_printf("browser-%.55s", project);
    return TELL(use, WORKSPACE_CREATE, "{ss ss ss s{sI} s{s[s]} s{ss ss}}", "name", name, "project", project, "image",
                "browser", "resources", "memory_bytes", (json_int_t)BROWSER_MEMORY_BYTES, "egress", "allow", "project",
                "idle", "sleep_after", "60s", "expire_after", "3600s") < 0
               ? NULL
               : take_ptr(&name);
}

static int screenshot(struct use *use) {
    scoped(drop_message) Bothy__V1__WorkspaceServiceGetResponse *got =
        ASK(use, WORKSPACE_GET, "{ss}", "workspace", use->workspace);
    scoped(drop_mem) char *browser = got ? make_browser(use, got->workspace->project) : NULL;
    if (!browser) return -1;
    const char *path = use_text(use, "path", "/");
    json_t *url = json_sprintf("https://%" PRIu64 "-%s.%s/%s", use_number(use, "port", 0), got->workspace->id,
                               errand_targets(use->errand)->workspace_domain, path + (path[0] == '/'));
    scoped(drop_message) Bothy__V1__BrowserServiceScreenshotResponse *shot =
        ASK(use, BROWSER_SCREENSHOT, "{ss so sO* sO* sO*}", "workspace", browser, "url", url, "width_pixels",
            ARGUMENT(use, "width"), "full_page", ARGUMENT(use, "full_page"), "wait_for", ARGUMENT(use, "wait_for"));
    if (!shot) return -1;
    SAY(use, "HTTP %u, with the title \"%.300s\", and %zu errors.\n", shot->status, shot->title, shot->n_errors);
    for (size_t i = 0; i < MIN(shot->n_errors, ERRORS_MAX); i++) SAY(use, "%.600s\n", shot->errors[i]);
    if (shot->n_errors)
        SAY(use, "[The browser is the workspace %s, to which allow_hosts can add other hosts.]\n", browser);
    use_add_picture(use, "image/png", slice_of_bytes(shot->png));
    return 0;
}

/* clang-format off */
const struct tool code_tools[] = {
    { "run_code",
      "Runs Python or JavaScript as a notebook does: variables last from one call to the next. Gives what it printed, its "
      "last value, any error and matplotlib's pictures. The image `data` has pandas, NumPy, SciPy and matplotlib.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "code", TAKES_TEXT, "It may await at the top.", true },
                 { "language", TAKES_TEXT, "python, the default, or javascript." },
                 { "timeout_seconds", TAKES_NUMBER, "Then it is interrupted, and its variables stay. Default 50." }),
      METHOD_CODE_RUN, MAY_DESTROY, run_code },
    { "screenshot",
      "Opens a page of a workspace's web app in Chromium. Gives a picture of it, with its console's errors and its failed "
      "requests.",
      PARAMETERS(WORKSPACE_PARAMETER,
                 { "port", TAKES_NUMBER, "Where the app listens.", true },
                 { "path", TAKES_TEXT, "The page. Default /." },
                 { "width", TAKES_NUMBER, "In pixels. Default 1280; a phone's is 390." },
                 { "full_page", TAKES_FLAG, "All of its height. Default false." },
                 { "wait_for", TAKES_TEXT, "A CSS selector that must match first." }),
      METHOD_BROWSER_SCREENSHOT, ONLY_ADDS, screenshot },
    { 0 },
};
/* clang-format on */
