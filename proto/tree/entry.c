#include "proto/tree/entry.h"

#include "common/base/clock.h"
#include "proto/tree/path.h"
#include "proto/wire/message.h"

int tree_file_check(const Bothy__V1__File *file, struct err *err) {
    bool link = file->type == FILE_TYPE(SYMLINK) || file->type == FILE_TYPE(HARD_LINK);
    bool directory = file->type == FILE_TYPE(DIRECTORY);
    const char *fault = NULL;
    if (!*file->path) return err_set(err, ERR_INVALID_ARGUMENT, 0, "a file has no `path`; give it one");
    if (file->type == FILE_TYPE(OTHER))
        fault = "is a socket, pipe or device, which cannot be copied";
    else if ((unsigned)file->type > FILE_TYPE(OTHER))
        fault = "has an unknown `type`";
    else if (file->mode > ALLPERMS)
        fault = "has a `mode` above octal 7777";
    else if (link != (*file->link_target != '\0'))
        fault = "must have both the type of a link and a `link_target`, or neither";
    else if ((link || directory) && (file->content.len || file->more))
        fault = "is not a regular file, so it can have no `content`";
    if (fault) return err_set(err, ERR_INVALID_ARGUMENT, 0, "%.300s %s", file->path, fault);
    int64_t unused_us;
    return timestamp_to_us(file->modify_time, "modify_time", &unused_us, err);
}

struct draft_attributes tree_file_attributes(const Bothy__V1__File *file) {
    mode_t usual = file->type == FILE_TYPE(DIRECTORY) ? 0755 : 0644;
    struct draft_attributes attributes = { file->mode ? file->mode : usual, { .tv_nsec = UTIME_OMIT } };
    if (file->modify_time)
        attributes.modify_time = (struct timespec){ file->modify_time->seconds, file->modify_time->nanos };
    return attributes;
}

Google__Protobuf__Timestamp tree_timestamp(struct timespec time) {
    Google__Protobuf__Timestamp timestamp = GOOGLE__PROTOBUF__TIMESTAMP__INIT;
    timestamp.seconds = time.tv_sec < 0 ? 0 : time.tv_sec > CLOCK_SECONDS_MAX ? CLOCK_SECONDS_MAX : time.tv_sec;
    timestamp.nanos = (int32_t)time.tv_nsec;
    return timestamp;
}

Bothy__V1__FileType tree_file_type(mode_t mode) {
    return S_ISREG(mode)   ? FILE_TYPE(REGULAR)
           : S_ISDIR(mode) ? FILE_TYPE(DIRECTORY)
           : S_ISLNK(mode) ? FILE_TYPE(SYMLINK)
                           : FILE_TYPE(OTHER);
}
