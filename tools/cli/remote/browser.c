/* `bothy browser`. */
#include "common/base/fs.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#include <fcntl.h>

#define BROWSER_HELP \
    "NAME is a workspace that has Chromium: bothy create web --image browser --memory 1G --allow project\n"

static void print_url(const void *devtools) { output_line("%s", ((const struct bothy_devtools *)devtools)->url); }

static int open_browser(struct session *session, const struct args *args) {
    uint64_t lifetime_ms = 0;
    if (duration_from_args(args, "lifetime", &lifetime_ms, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_browser_open, args->words[0], lifetime_ms), print_url);
}

const struct command browser_open_command = {
    .name = "browser open",
    .summary = "start a workspace's browser, and print a private DevTools URL for Playwright",
    .details = BROWSER_HELP,
    OPTIONS({ "lifetime", "TIME", "how long the URL works (default 24h)", 0 }),
    ONE_WORD("NAME"),
    .call = open_browser,
    .audience = FOR_A_TENANT,
};

static void print_page(const void *result) {
    const struct bothy_screenshot *shot = result;
    output_field("url", "%s", shot->url);
    output_field("status", "%u", shot->status);
    output_field("title", "%s", shot->title);
    output_fields("error", shot->errors);
}

static int screenshot(struct session *session, const struct args *args) {
    struct bothy_screenshot_options options = { .size = sizeof options,
                                                .full_page = args_flag(args, "full-page"),
                                                .wait_for = args_value(args, "wait-for", NULL) };
    if (args_number(args, "width", 1, UINT16_MAX, &options.width_pixels, session->err) < 0 ||
        args_number(args, "height", 1, UINT16_MAX, &options.height_pixels, session->err) < 0 ||
        duration_from_args(args, "timeout", &options.timeout_ms, session->err) < 0)
        return -1;
    const struct bothy_screenshot *shot =
        ASK(session, bothy_browser_screenshot, args->words[0], args->words[1], &options);
    const char *path = args_value(args, "output", args->json ? NULL : "screenshot.png");
    if (shot && path && fs_replace(AT_FDCWD, path, slice_of(shot->png, shot->png_size), 0644, session->err) < 0)
        return -1;
    return session_show(session, shot, print_page);
}

const struct command browser_screenshot_command = {
    .name = "browser screenshot",
    .summary = "save a picture of a page, and print its console's errors",
    .details = BROWSER_HELP,
    OPTIONS({ "output", "FILE", "where the picture goes (default screenshot.png)", 'o' },
            { "width", "N", "in pixels (default 1280)", 0 }, { "height", "N", "in pixels (default 720)", 0 },
            { "full-page", NULL, "all of the page's height", 0 },
            { "wait-for", "SELECTOR", "wait until this matches", 0 },
            { "timeout", "TIME", "then take it as it is (default 30s)", 0 }),
    TWO_WORDS("NAME URL"),
    .call = screenshot,
    .audience = FOR_A_TENANT,
};
