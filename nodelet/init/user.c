#include "nodelet/init/user.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DATABASE_BYTES_MAX (4 * MIB)

/* Such a line may lack its other fields, and then reads as id 0. */
static bool is_for_nis(const char *name) { return *name == '+' || *name == '-'; }

/* The kernel takes the largest id to mean "leave it as it is", which here would be root. */
static bool is_id(uint64_t number) { return number < UINT32_MAX; }

static bool parse_id(const char *text, uint32_t *ret_id) {
    uint64_t number;
    if (!text_parse_u64(text, &number) || !is_id(number)) return false;
    *ret_id = (uint32_t)number;
    return true;
}

static bool find_account(const char *name, FILE *passwd, struct user *user) {
    uint32_t uid = 0;
    bool numeric = parse_id(name, &uid);
    for (const struct passwd *entry; passwd && (entry = fgetpwent(passwd));) {
        if (numeric ? entry->pw_uid != uid : !text_equal(entry->pw_name, name)) continue;
        if (is_for_nis(entry->pw_name) || !is_id(entry->pw_uid) || !is_id(entry->pw_gid)) continue;
        user->uid = entry->pw_uid;
        user->gid = entry->pw_gid;
        text_copy(user->name, entry->pw_name);
        text_copy(user->home, *entry->pw_dir ? entry->pw_dir : "/");
        return true;
    }
    user->uid = user->gid = uid;
    text_copy(user->name, uid == 0 ? "root" : "");
    text_copy(user->home, "/");
    return numeric || text_equal(name, "root");
}

static void join_group(struct user *user, gid_t gid) {
    for (size_t i = 0; i < user->group_count; i++)
        if (user->groups[i] == gid) return;
    if (user->group_count < USER_GROUPS_MAX) user->groups[user->group_count++] = gid;
}

/* `primary` may be NULL. Returns whether it was found. */
static bool find_groups(const char *primary, FILE *group, struct user *user) {
    bool found = !primary || parse_id(primary, &user->gid);
    for (const struct group *entry; group && (entry = fgetgrent(group));) {
        if (is_for_nis(entry->gr_name) || !is_id(entry->gr_gid)) continue;
        if (!found && text_equal(entry->gr_name, primary)) {
            user->gid = entry->gr_gid;
            found = true;
        }
        for (char **member = entry->gr_mem; *user->name && member && *member; member++)
            if (text_equal(*member, user->name)) join_group(user, entry->gr_gid);
    }
    join_group(user, user->gid);
    return found;
}

int user_find(const char *spec, FILE *passwd, FILE *group, struct user *ret_user, struct err *err) {
    scoped(drop_mem) char *name = mem_strdup(*spec ? spec : "user");
    char *primary = strchr(name, ':');
    if (primary) *primary++ = '\0';
    struct user user = { 0 };
    if (!find_account(name, passwd, &user))
        return err_set(err, ERR_USER_NOT_FOUND, 0,
                       "there is no user \"%.200s\" in /etc/passwd; name one that is there, such as root, or a uid",
                       name);
    if (!find_groups(primary, group, &user))
        return err_set(err, ERR_USER_NOT_FOUND, 0,
                       "there is no group \"%.200s\" in /etc/group; name one that is there, or a gid", primary);
    *ret_user = user;
    return 0;
}

FILE *user_open_database(const char *path) {
    scoped(drop_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || (size_t)status.st_size > DATABASE_BYTES_MAX)
        return NULL;
    FILE *file = fdopen(fd, "r");
    if (file) (void)take_fd(&fd);
    /* After a seek glibc knows its place, which it would otherwise ask the kernel twice for each line. */
    if (file) (void)fseek(file, 0, SEEK_SET);
    return file;
}

static void drop_file(FILE **file) {
    if (*file) (void)fclose(*file);
}

int user_resolve(const char *text, struct user *ret_user, struct err *err) {
    scoped(drop_mem) char *spec = text_to_os(text);
    scoped(drop_file) FILE *passwd = user_open_database("/etc/passwd");
    scoped(drop_file) FILE *group = user_open_database("/etc/group");
    return user_find(spec, passwd, group, ret_user, err);
}

/* Leaving uid 0 switched them off, but they stay permitted while the real uid is root's. */
static int resume_capabilities(void) {
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
    if (syscall(SYS_capget, &header, sets) < 0) return -1;
    for (size_t i = 0; i < COUNT_OF(sets); i++) sets[i].effective = sets[i].permitted;
    return (int)syscall(SYS_capset, &header, sets);
}

int user_assume(const struct user *user, enum user_role role, struct err *err) {
    uid_t lasting_uid = role == USER_FOR_GOOD ? user->uid : 0;
    if (setgroups(user->group_count, user->groups) == 0 && setresgid(user->gid, user->gid, user->gid) == 0 &&
        setresuid(lasting_uid, user->uid, lasting_uid) == 0 &&
        (role != USER_FOR_FILES_OWNED || resume_capabilities() == 0))
        return 0;
    if (errno == EINVAL)
        return err_set(err, ERR_USER_NOT_FOUND, 0,
                       "uid %u or one of its groups is outside the ids that a workspace has; use ids below 65536",
                       user->uid);
    return err_set(err, ERR_INTERNAL, errno, "cannot become uid %u", user->uid);
}
