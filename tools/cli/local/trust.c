/* The CA goes into each store under a name made from the cluster's path. So it can be taken out again when the cluster
 * is gone, and a later cluster in the same place replaces it. */
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/cluster/cluster.h"
#include "tools/cli/local/commands.h"
#include "tools/cli/local/machine/person.h"
#include "tools/cli/local/machine/process.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>

#define SYSTEM_DIR "/usr/local/share/ca-certificates"
#define CA_BYTES_MAX (64 * KIB)
#define TOOL_S 300
#define COPIES_MAX 100

/* NSS databases, from the home directory. Chromium's come first. */
static const char *const databases[] = {
    "{.pki,.local/share/pki}/nssdb",
    "{snap/chromium/current,.var/app/*}/{.pki,.local/share/pki,data/pki}/nssdb",
    "{.mozilla,.config/mozilla,snap/firefox/common/.mozilla,.var/app/*/.mozilla,.var/app/*/config/mozilla}/firefox/*",
};

struct trust {
    bool undo;
    char *name;
    char *system_file;
    json_t *changed; /* The stores' paths. */
};

static void trust_free(struct trust *trust) {
    free(trust->name);
    free(trust->system_file);
    json_decref(trust->changed);
}

static void note_change(struct trust *trust, const char *dir, const char *store) {
    scoped(drop_mem) char *path = mem_printf("%s/%s", dir, store), *text = text_from_os(path);
    json_array_append_new(trust->changed, json_string(text));
}

static int change_system(struct trust *trust, struct slice ca, struct err *err) {
    if (trust->undo && access(trust->system_file, F_OK) < 0) return 0;
    scoped(drop_mem) char *update = process_find("update-ca-certificates", "ca-certificates", err);
    if (!update) return -1;
    bool earlier = unlink(trust->system_file) == 0;
    if (trust->undo && !earlier) return err_set(err, ERR_INTERNAL, errno, "cannot remove %s", trust->system_file);
    if (!trust->undo && (fs_make_dirs(AT_FDCWD, SYSTEM_DIR, 0755, err) < 0 ||
                         fs_replace(AT_FDCWD, trust->system_file, ca, 0644, err) < 0))
        return -1;
    /* Without --fresh it overlooks a file that has changed or gone, and keeps its links. */
    if (process_check((const char *[]){ update, earlier ? "--fresh" : NULL, NULL }, TOOL_S, err) < 0)
        return err_wrap(err, "update-ca-certificates failed");
    note_change(trust, "/etc/ssl", "certs");
    return 0;
}

static int change_database(struct trust *trust, const char *certutil, const char *home, const char *dir,
                           struct err *err) {
    scoped(drop_mem) char *database = mem_printf("sql:%s", dir);
    const char *list[] = { certutil, "-L", "-d", database, "-n", trust->name, NULL };
    const char *remove[] = { certutil, "-D", "-d", database, "-n", trust->name, NULL };
    const char *add[] = {
        certutil, "-A", "-d", database, "-n", trust->name, "-t", "C,,", "-i", trust->system_file, NULL
    };
    unsigned removed = 0;
    for (; removed < COPIES_MAX && process_check(list, TOOL_S, err) == 0; removed++)
        if (process_check(remove, TOOL_S, err) < 0) return err_wrap(err, "cannot change %s/%s", home, dir);
    if (!trust->undo && process_check(add, TOOL_S, err) < 0) return err_wrap(err, "cannot change %s/%s", home, dir);
    if (removed || !trust->undo) note_change(trust, home, dir);
    return 0;
}

static void drop_glob(glob_t *found) { globfree(found); }

static int change_browsers(struct trust *trust, const char *certutil, struct err *err) {
    scoped(person_leave) struct person person = { 0 };
    if (person_enter(&person, err) < 0) return -1;
    if (chdir(person.home) < 0) return 0; /* No home, no browser. */
    for (size_t i = 0; i < COUNT_OF(databases); i++) {
        scoped(drop_mem) char *pattern = mem_printf("%s/cert9.db", databases[i]);
        scoped(drop_glob) glob_t found = { 0 };
        (void)glob(pattern, GLOB_BRACE, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            if (change_database(trust, certutil, person.home, dirname(found.gl_pathv[j]), err) < 0) return -1;
        if (i > 0 || found.gl_pathc > 0 || trust->undo) continue;
        /* Chromium makes its database only when it first needs it. Every version looks in this place. */
        const char *create[] = { certutil, "-N", "-d", "sql:.pki/nssdb", "--empty-password", NULL };
        if (fs_make_dirs(AT_FDCWD, ".pki/nssdb", 0700, err) < 0 || process_check(create, TOOL_S, err) < 0)
            return err_wrap(err, "cannot make %s/.pki/nssdb", person.home);
        if (change_database(trust, certutil, person.home, ".pki/nssdb", err) < 0) return -1;
    }
    return 0;
}

static int read_ca(const struct args *args, struct buf *ca, struct err *err) {
    scoped(cluster_close) struct cluster cluster = { 0 };
    return cluster_open_existing(args, &cluster, err) < 0 ? -1 : fs_read(AT_FDCWD, CA_FILE, CA_BYTES_MAX, ca, err);
}

static void report(const struct trust *trust, const char *dir, bool json) {
    size_t i;
    json_t *store;
    if (json) return output_json(json_pack("{sb sO}", "trusted", !trust->undo, "stores", trust->changed));
    json_array_foreach(trust->changed, i, store)
        output_line("%s %s", trust->undo ? "Removed the CA from" : "Added the CA to", json_string_value(store));
    if (json_array_size(trust->changed) == 0)
        output_line("No store holds a CA of a cluster in %s.", dir);
    else
        output_line("A browser that is open sees the change after a restart.");
}

static int run_trust(const struct args *args, struct err *err) {
    if (cluster_require_root(err) < 0) return -1;
    scoped(drop_mem) char *dir = cluster_path(args, err);
    scoped(drop_mem) char *certutil = dir ? process_find("certutil", "libnss3-tools", err) : NULL;
    if (!certutil) return -1;
    scoped(trust_free) struct trust trust = { .undo = args_flag(args, "undo"), .changed = json_array() };
    trust.name = mem_printf("bothy-%.12s", crypto_sha256_hex(slice_str(dir)).text);
    trust.system_file = mem_printf(SYSTEM_DIR "/%s.crt", trust.name);
    scoped(buf_free) struct buf ca = { 0 };
    if (!trust.undo && read_ca(args, &ca, err) < 0) return -1;
    if (change_system(&trust, buf_slice(&ca), err) < 0 || change_browsers(&trust, certutil, err) < 0) return -1;
    report(&trust, dir, args->json);
    return 0;
}

const struct command trust_command = {
    .name = "trust",
    .summary = "make this machine and your browsers trust the local cluster's CA",
    .details = "The CA can vouch only for localhost and the names beneath it.\n",
    .options =
        (const struct command_option[]){
            CLUSTER_OPTION_DIR,
            { .name = "undo", .help = "remove the CA again, even after `down --purge`" },
            { 0 },
        },
    .run = run_trust,
};
