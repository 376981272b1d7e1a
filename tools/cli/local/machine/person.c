#include "tools/cli/local/machine/person.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>

static uid_t sudo_uid(void) {
    const char *text = getenv("SUDO_UID");
    uint64_t uid;
    return geteuid() == 0 && text && text_parse_u64(text, &uid) && uid < (uid_t)-1 ? (uid_t)uid : 0;
}

int person_enter(struct person *person, struct err *err) {
    uid_t uid = sudo_uid();
    const char *home = getenv("HOME");
    if (!uid && home && home[0] == '/') {
        person->home = mem_strdup(home);
        return 0;
    }
    const struct passwd *account = getpwuid(uid ? uid : geteuid());
    if (!account) return err_set(err, ERR_USER_NOT_FOUND, 0, "uid %u has no account, and so no home directory", uid);
    person->home = mem_strdup(account->pw_dir);
    if (!uid) return 0;

    int count = getgroups(0, NULL);
    person->own_groups = mem_alloc((size_t)count + 1, sizeof(gid_t));
    person->own_group_count = getgroups(count, person->own_groups);
    person->own_gid = getegid();
    if (person->own_group_count < 0) return err_set(err, ERR_INTERNAL, errno, "cannot read this process's groups");
    person->switched = true;
    gid_t gid = account->pw_gid;
    if (initgroups(account->pw_name, gid) < 0 || setegid(gid) < 0 || seteuid(uid) < 0)
        return err_set(err, ERR_PERMISSION_DENIED, errno, "cannot act as uid %u", uid);
    return 0;
}

void person_leave(struct person *person) {
    /* The real and saved ids are still root's, so the way back is open. */
    if (person->switched && (seteuid(0) < 0 || setegid(person->own_gid) < 0 ||
                             setgroups((size_t)person->own_group_count, person->own_groups) < 0))
        abort();
    free(person->home);
    free(person->own_groups);
    *person = (struct person){ 0 };
}
