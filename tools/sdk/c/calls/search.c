/* FileService/Search. */
#include "tools/sdk/c/calls/request.h"

typedef Bothy__V1__FileServiceSearchResponse SearchResponse;

struct search {
    bothy_file_match_fn *on_match;
    void *context;
    struct bothy_searched totals;
};

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__FileMatch *from = message;
    *(struct bothy_file_match *)item = (struct bothy_file_match){
        .path = result_os_text(pool, from->path),
        .type = result_word(pool, &bothy__v1__file_type__descriptor, (int)from->type),
        .line_number = from->line_number,
        .offset_bytes = from->offset_bytes,
        .line = result_bytes(pool, from->line),
        .line_size = from->line.len,
    };
}

static const struct result_type match_type = { sizeof(struct bothy_file_match), describe };

static int deliver(void *ctx, const void *message, struct err *err) {
    struct search *search = ctx;
    const SearchResponse *response = message;
    search->totals.match_count += response->n_matches;
    search->totals.truncated |= response->truncated;
    for (size_t i = 0; i < response->n_matches; i++) {
        const struct bothy_file_match *match = result_part(response->matches[i], &match_type);
        if (result_handed(match, search->on_match(search->context, match), err) < 0) return -1;
    }
    return 0;
}

const struct bothy_searched *bothy_file_search(struct bothy *client, const char *workspace, const char *path,
                                               const struct bothy_search_options *given, bothy_file_match_fn *on_match,
                                               void *context, struct bothy_error *error) {
    struct bothy_search_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__FileServiceSearchRequest request = BOTHY__V1__FILE_SERVICE_SEARCH_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.path = request_text(&pool, path);
    request.user = request_text(&pool, options.user);
    request.pattern = request_text(&pool, options.pattern);
    request.literal = options.literal;
    request.ignore_case = options.ignore_case;
    request.max_matches = options.max_matches;
    request_set_strings(&pool, &request, "include", options.include);
    request_set_strings(&pool, &request, "exclude", options.exclude);
    struct search search = { on_match, context };
    if (client_stream(client, METHOD_FILE_SEARCH, &request, deliver, &search, error) < 0) return NULL;
    SearchResponse last = BOTHY__V1__FILE_SERVICE_SEARCH_RESPONSE__INIT;
    last.truncated = search.totals.truncated;
    struct bothy_searched *searched = result_new(sizeof *searched, message_clone(&last));
    *searched = search.totals;
    return searched;
}
