#include "edge/console/console.h"

#include "common/base/fs.h"
#include "common/base/map.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/caller.h"

#include <dirent.h>
#include <errno.h>

#define FILE_BYTES_MAX (8 * MIB)
#define FILES_MAX 256
#define PAGE_NAME "index.html"
#define ASSETS "assets/" /* Their names change with their content. */

/* No other site can frame a page, or keep a handle on its window. A terminal sets styles as it draws. */
#define POLICY \
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; " \
    "connect-src 'self'; frame-src https:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; " \
    "require-trusted-types-for 'script'"

struct console {
    struct map files; /* By name: struct buf. */
};

static const char *type_of(const char *name) {
    static const char *const types[][2] = { { ".html", "text/html; charset=utf-8" },
                                            { ".js", "text/javascript; charset=utf-8" },
                                            { ".css", "text/css; charset=utf-8" },
                                            { ".svg", "image/svg+xml" } };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(strrchr(name, '.') ?: "", types[i][0])) return types[i][1];
    return "text/plain; charset=utf-8";
}

static void file_free(void *file) {
    buf_free(file);
    free(file);
}

static void drop_dir(DIR **dir) {
    if (*dir) (void)closedir(*dir);
}

static int load(struct console *console, const char *path, struct err *err) {
    scoped(drop_dir) DIR *dir = opendir(path);
    if (!dir) return err_set(err, ERR_FILE_NOT_FOUND, errno, "cannot open the console's directory %s", path);
    for (const struct dirent *entry; (entry = readdir(dir)) && console->files.count < FILES_MAX;) {
        if (entry->d_name[0] == '.') continue;
        struct buf *file = mem_new(struct buf);
        map_put(&console->files, entry->d_name, file);
        if (fs_read(dirfd(dir), entry->d_name, FILE_BYTES_MAX, file, err) < 0) return err_wrap(err, "in %s", path);
    }
    if (map_get(&console->files, PAGE_NAME)) return 0;
    return err_set(err, ERR_FILE_NOT_FOUND, 0, "%s has no " PAGE_NAME "; make it with tools/console/make-bundle", path);
}

struct console *console_new(const char *dir, struct err *err) {
    scoped(drop_mem) char *programs = dir[0] ? NULL : fs_program_dir(err);
    scoped(drop_mem) char *usual = programs ? mem_printf("%s/../share/bothy/console", programs) : NULL;
    struct console *console = mem_new(struct console);
    if (dir[0] ? load(console, dir, err) == 0 : usual && (access(usual, F_OK) < 0 || load(console, usual, err) == 0))
        return console;
    console_free(console);
    return NULL;
}

void console_free(struct console *console) {
    if (console) map_clear(&console->files, file_free);
    free(console);
}

static void say(struct http_exchange *exchange, int status, const char *text) {
    http_reply(exchange, status, HTTP_FIELDS({ "content-type", "text/plain; charset=utf-8" }), slice_str(text));
}

bool console_serve(const struct console *console, struct http_exchange *exchange, const char *path) {
    const char *verb = http_head(exchange)->method, *rest = text_after(path, CONSOLE_PATH);
    if (!text_equal(verb, "GET") && !text_equal(verb, "HEAD")) return false;
    if (text_equal(path, "/") || text_equal(path, "/console")) {
        http_reply(exchange, 302, HTTP_FIELDS({ "location", CONSOLE_PATH }), slice_str(""));
        return true;
    }
    if (!rest) return false;
    const char *asset = text_after(rest, ASSETS), *name = asset ?: PAGE_NAME;
    const struct buf *file = asset && text_equal(asset, PAGE_NAME) ? NULL : map_get(&console->files, name);
    if (file)
        http_reply(exchange, 200,
                   HTTP_FIELDS({ "content-type", type_of(name) },
                               { "cache-control", asset ? "max-age=31536000, immutable" : "no-cache" },
                               { "content-security-policy", POLICY }, { "x-content-type-options", "nosniff" },
                               { "referrer-policy", "no-referrer" }, { "cross-origin-opener-policy", "same-origin" },
                               { "cross-origin-resource-policy", "same-origin" }),
                   buf_slice(file));
    else
        say(exchange, 404,
            console->files.count
                ? "There is no such file; reload the page.\n"
                : "This edge has no console. Build it with tools/console/make-bundle, as docs/console.md says.\n");
    return true;
}
