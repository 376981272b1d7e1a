#include "tools/cli/local/cluster/profile.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/crypto.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/local/machine/person.h"

#include <errno.h>
#include <stdio.h>

#define CA_BYTES_MAX (64 * KIB)
#define BACKUPS_MAX 1000

/* While one is open, we act as the person. */
struct place {
    struct person person;
    struct buf ca;
    char *dir, *path, *ca_path;
    const struct bothy_settings *saved; /* NULL if there is none that we can read. */
};

static int place_open(struct place *place, struct err *err) {
    if (fs_read(AT_FDCWD, CA_FILE, CA_BYTES_MAX, &place->ca, err) < 0 || person_enter(&place->person, err) < 0)
        return -1;
    const char *base = getenv("XDG_CONFIG_HOME");
    place->dir =
        base && base[0] == '/' ? mem_printf("%s/bothy", base) : mem_printf("%s/.config/bothy", place->person.home);
    place->path = mem_printf("%s/profile.json", place->dir);
    place->ca_path = mem_printf("%s/ca-%.16s.pem", place->dir, crypto_sha256_hex(buf_slice(&place->ca)).text);
    place->saved = bothy_profile_load(place->path, NULL);
    return 0;
}

static void place_close(struct place *place) {
    person_leave(&place->person);
    buf_free(&place->ca);
    free(place->dir);
    free(place->path);
    free(place->ca_path);
    bothy_free(place->saved);
}

static bool same(const char *saved, const char *ours) { return saved && text_equal(saved, ours); }

static int move_aside(const struct place *place, struct err *err) {
    if (access(place->path, F_OK) < 0) return 0;
    for (unsigned number = 1; number <= BACKUPS_MAX; number++) {
        scoped(drop_mem) char *backup = mem_printf("%s.%u", place->path, number);
        if (access(backup, F_OK) == 0) continue;
        if (rename(place->path, backup) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot move %s", place->path);
        output_note("Your profile was for another cluster or token; it is kept as %s", backup);
        return 0;
    }
    return err_set(err, ERR_TOO_BIG, 0, "%s holds %d earlier profiles; remove some", place->dir, BACKUPS_MAX);
}

char *profile_save(const struct cluster_settings *settings, struct err *err) {
    scoped(drop_mem) char *admin_token = fs_read_line(OPERATOR_TOKEN_FILE, err);
    scoped(drop_mem) char *token = admin_token ? fs_read_line(TENANT_TOKEN_FILE, err) : NULL;
    scoped(place_close) struct place place = { 0 };
    if (!token || place_open(&place, err) < 0 || fs_make_dirs(AT_FDCWD, place.dir, 0700, err) < 0 ||
        fs_replace(AT_FDCWD, place.ca_path, buf_slice(&place.ca), 0644, err) < 0)
        return NULL;
    bool ours = place.saved && same(place.saved->token, token) && same(place.saved->admin_token, admin_token);
    if (!ours && move_aside(&place, err) < 0) return NULL;
    struct short_text url = cluster_url(settings);
    struct bothy_error error;
    if (bothy_profile_save(place.path,
                           BOTHY_OPTIONS(bothy_settings, .url = url.text, .token = token, .admin_token = admin_token,
                                         .ca_file = place.ca_path),
                           &error) == 0)
        return take_ptr(&place.path);
    err_from_sdk(err, &error);
    return NULL;
}

void profile_forget(void) {
    struct err ignored;
    scoped(place_close) struct place place = { 0 };
    if (place_open(&place, &ignored) < 0) return;
    if (place.saved && same(place.saved->ca_file, place.ca_path)) (void)unlink(place.path);
    (void)unlink(place.ca_path);
}
