#include "nodelet/init/file/info.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/init/file/owners.h"
#include "proto/tree/entry.h"
#include "proto/tree/path.h"
#include "proto/tree/walk.h"

#include <fcntl.h>

static void fill(struct file_info *info, const char *path, const struct stat *status, const char *link_target) {
    Bothy__V1__FileInfo *message = &info->message;
    bothy__v1__file_info__init(message);
    message->path = text_from_os(path);
    message->name = (char *)tree_path_name(message->path);
    message->type = tree_file_type(status->st_mode);
    message->mode = status->st_mode & ALLPERMS;
    message->size_bytes = (uint64_t)status->st_size;
    info->modify_time = tree_timestamp(status->st_mtim);
    message->modify_time = &info->modify_time;
    message->link_target = text_from_os(link_target);
    message->uid = status->st_uid;
    message->gid = status->st_gid;
    message->owner = text_from_os(owners_user_name(status->st_uid));
    message->group = text_from_os(owners_group_name(status->st_gid));
}

void file_info_from_status(struct file_info *info, const char *path, const struct stat *status) {
    fill(info, path, status, "");
}

int file_info_read(struct file_info *info, int dir_fd, const char *name, const char *path, bool follow) {
    struct stat status;
    if (fstatat(dir_fd, name, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) < 0) return -1;
    /* Some links in /proc cannot be read, and any may have been replaced since. */
    scoped(drop_mem) char *target = S_ISLNK(status.st_mode) ? tree_read_link(dir_fd, name) : NULL;
    fill(info, path, &status, target ? target : "");
    return 0;
}

void file_info_free(struct file_info *info) {
    free(info->message.path);
    free(info->message.link_target);
    free(info->message.owner);
    free(info->message.group);
    *info = (struct file_info){ 0 };
}
