/* BrowserService. */
#include "common/base/text.h"
#include "edge/helper/helper.h"
#include "proto/json.h"

#define DEVTOOLS_PORT 9222
#define NAMES_MAX 1000

/* What the browser needs to find the workspace behind a route's URL. Whether it may go there is the gateway's affair.
 */
static json_t *describe_routes(struct errand *errand, struct err *err) {
    bool may_list = errand_may(errand, METHOD_ROUTE_LIST);
    scoped(drop_message) Bothy__V1__RouteServiceListResponse *page =
        may_list ? errand_ask(errand, METHOD_ROUTE_LIST, json_pack("{si}", "page_size", NAMES_MAX), err) : NULL;
    if (!page && may_list && err->reason != ERR_UNAVAILABLE) return NULL; /* Without the scheduler, it has no names. */
    const struct forward_targets *targets = errand_targets(errand);
    const struct catalog *catalog = directory_catalog(targets->directory);
    const WorkspaceListing *own = catalog_workspace(catalog, call_header(errand_server(errand))->workspace_id);
    json_t *names = json_object();
    for (size_t i = 0; own && page && i < page->n_routes; i++) {
        const Bothy__V1__Route *route = page->routes[i];
        const WorkspaceListing *target = catalog_workspace(catalog, route->workspace_id);
        if (target && text_equal(target->project, own->project))
            json_object_set_new(names, route->name,
                                json_pack("[s i b]", route->workspace_id, (int)route->port,
                                          route->host_header == BOTHY__V1__HOST_HEADER__HOST_HEADER_PUBLIC));
    }
    return json_pack("{ss so si}", "domain", targets->workspace_domain, "names", names, "port", DEVTOOLS_PORT);
}

static int keep_line(void *ctx, struct slice line, struct err *err) {
    json_t **kept = ctx;
    json_decref(*kept);
    return (*kept = json_parse_bounded(line, err)) ? 0 : -1;
}

int browser_open(struct errand *errand, struct err *err) {
    const char *id = call_header(errand_server(errand))->workspace_id;
    json_auto_t *opened = NULL, *request = json_from_message(errand_request(errand));
    /* The route is private before anything listens, since the workspace may have a public one for every port. */
    if (helper_run(errand, "bothy_browser", "find", NULL, keep_line, &opened, err) < 0 ||
        errand_tell(errand, METHOD_ROUTE_CREATE, json_pack("{ss si}", "workspace", id, "port", DEVTOOLS_PORT), err) < 0)
        return -1;
    json_t *routes = describe_routes(errand, err);
    if (!routes || helper_run(errand, "bothy_browser", "start", routes, keep_line, &opened, err) < 0) return -1;
    scoped(drop_message) Bothy__V1__ShareServiceCreateResponse *made = errand_ask(
        errand, METHOD_SHARE_CREATE,
        json_pack("{ss si sO sO* ss}", "workspace", id, "port", DEVTOOLS_PORT, "path", json_object_get(opened, "path"),
                  "lifetime", json_object_get(request, "lifetime"), "note", "DevTools"),
        err);
    if (!made) return -1;
    scoped(drop_mem) char *url = mem_printf("wss%s", made->share->url + strlen("https"));
    Bothy__V1__BrowserServiceOpenResponse response = BOTHY__V1__BROWSER_SERVICE_OPEN_RESPONSE__INIT;
    response.url = url;
    response.share_id = made->share->id;
    response.expire_time = made->share->expire_time;
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(&response, &packed);
    return errand_respond(errand, buf_slice(&packed), err);
}

int browser_screenshot(struct errand *errand, struct err *err) {
    json_t *routes = describe_routes(errand, err);
    return routes ? helper_answer(errand, "bothy_screenshot", routes, err) : -1;
}
