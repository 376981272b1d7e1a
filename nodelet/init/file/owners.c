#include "nodelet/init/file/owners.h"

#include "common/base/text.h"
#include "nodelet/init/user.h"

#include <grp.h>
#include <pwd.h>

#define REMEMBERED_MAX 16

struct names {
    struct name {
        bool known;
        uint32_t id;
        char text[LOGIN_NAME_MAX];
    } slots[REMEMBERED_MAX];
};

static const char *find_user(FILE *file, uint32_t id) {
    for (const struct passwd *entry; (entry = fgetpwent(file));)
        if (entry->pw_uid == id) return entry->pw_name;
    return "";
}

static const char *find_group(FILE *file, uint32_t id) {
    for (const struct group *entry; (entry = fgetgrent(file));)
        if (entry->gr_gid == id) return entry->gr_name;
    return "";
}

static const char *look_up(struct names *names, uint32_t id, const char *path, const char *find(FILE *, uint32_t)) {
    struct name *name = &names->slots[id % REMEMBERED_MAX];
    if (name->known && name->id == id) return name->text;
    *name = (struct name){ .known = true, .id = id };
    FILE *file = user_open_database(path);
    if (!file) return "";
    text_copy(name->text, find(file, id));
    (void)fclose(file);
    return name->text;
}

const char *owners_user_name(uid_t uid) {
    static struct names users;
    return look_up(&users, uid, "/etc/passwd", find_user);
}

const char *owners_group_name(gid_t gid) {
    static struct names groups;
    return look_up(&groups, gid, "/etc/group", find_group);
}
