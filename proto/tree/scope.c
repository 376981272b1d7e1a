#include "proto/tree/scope.h"

#include "common/base/mem.h"
#include "common/base/text.h"

/* What tools write by themselves. Git's hooks and configuration run commands, so they are watched. */
static const char *const defaults[] = {
    "/tmp",
    "/var/tmp",
    "/run",
    SCOPE_SERVICES_DIR,
    "/home/*/.cache",
    "/home/*/.npm",
    "/home/*/.*_history",
    "/home/*/.sudo_as_admin_successful",
    "/root/.cache",
    "/root/.npm",
    "/root/.*_history",
    "/**/__pycache__",
    "/**/.pytest_cache",
    "/**/.mypy_cache",
    "/**/.ruff_cache",
    "/**/node_modules/.cache",
    "/**/node_modules/.vite",
    "/**/.git",
    "!/**/.git/hooks",
    "!/**/.git/config",
};
_Static_assert(COUNT_OF(defaults) <= SCOPE_DEFAULTS_MAX, "there are too many defaults");

char *scope_spell(const char *typed, struct err *err) {
    bool negates = typed[0] == '!';
    const char *path = typed + negates;
    if (!path[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "a path is empty; write . for /workspace"), NULL;
    bool is_deep = text_after(path, "**") && path[2] && path[2] != '/'; /* As in patterns_add. */
    scoped(drop_mem) char *absolute =
        mem_printf("%s%s%s", path[0] == '/' ? "" : "workspace/", is_deep ? "**/" : "", path + is_deep);
    scoped(patterns_free) struct patterns one = { 0 };
    if (patterns_add(&one, absolute[strspn(absolute, "/")] ? absolute : "**", err) < 0)
        return err_prefix(err, "the path \"%.80s\"", typed), NULL;
    return mem_printf("%s/%s", negates ? "!" : "", one.items[0].text);
}

size_t scope_default_ignores(char *const *scope, size_t count, const char *out[SCOPE_DEFAULTS_MAX]) {
    size_t kept = 0;
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        bool is_named = false;
        for (size_t j = 0; j < count && defaults[i][0] == '/'; j++)
            is_named |= scope[j][0] == '/' && pattern_covers(defaults[i] + 1, scope[j] + 1);
        if (!is_named) out[kept++] = defaults[i];
    }
    return kept;
}

int scope_add(struct patterns *patterns, char *const *kept, size_t count, struct err *err) {
    for (size_t i = 0; i < count; i++)
        if (patterns_add(patterns, kept[i], err) < 0) return -1;
    return 0;
}

void scope_free(struct task_scope *scope) {
    patterns_free(&scope->allowed);
    patterns_free(&scope->ignored);
}

enum placing scope_place(const struct task_scope *scope, const char *absolute_path) {
    const char *path = absolute_path + strspn(absolute_path, "/");
    if (patterns_cover(&scope->ignored, path)) return PLACING_IGNORED;
    return patterns_cover(&scope->allowed, path) ? PLACING_INSIDE : PLACING_OUTSIDE;
}
