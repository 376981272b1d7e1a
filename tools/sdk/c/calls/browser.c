/* BrowserService. */
#include "tools/sdk/c/calls/request.h"

static void describe_devtools(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__BrowserServiceOpenResponse *from = response;
    *(struct bothy_devtools *)item =
        (struct bothy_devtools){ from->url, from->share_id, result_time_us(from->expire_time) };
}

const struct bothy_devtools *bothy_browser_open(struct bothy *client, const char *workspace, uint64_t lifetime_ms,
                                                struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_devtools), describe_devtools };
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__BrowserServiceOpenRequest *request = request_of(&pool, METHOD_BROWSER_OPEN, workspace);
    request->lifetime = request_duration(&pool, lifetime_ms);
    return client_get(client, METHOD_BROWSER_OPEN, request, &type, error);
}

static void describe_screenshot(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__BrowserServiceScreenshotResponse *from = response;
    *(struct bothy_screenshot *)item =
        (struct bothy_screenshot){ from->png.data, from->png.len, from->url,
                                   from->title,    from->status,  result_strings(pool, from->errors, from->n_errors) };
}

const struct bothy_screenshot *bothy_browser_screenshot(struct bothy *client, const char *workspace, const char *url,
                                                        const struct bothy_screenshot_options *given,
                                                        struct bothy_error *error) {
    static const struct result_type type = { sizeof(struct bothy_screenshot), describe_screenshot };
    struct bothy_screenshot_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__BrowserServiceScreenshotRequest *request = request_of(&pool, METHOD_BROWSER_SCREENSHOT, workspace, url);
    request->width_pixels = options.width_pixels;
    request->height_pixels = options.height_pixels;
    request->full_page = options.full_page;
    request->wait_for = request_text(&pool, options.wait_for);
    request->timeout = request_duration(&pool, options.timeout_ms);
    return client_get(client, METHOD_BROWSER_SCREENSHOT, request, &type, error);
}
