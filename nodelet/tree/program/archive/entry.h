/* Between an open file and libarchive's description of one. Failures return -1 with errno set. */
#pragma once

#include <archive_entry.h>
#include <stdbool.h>
#include <sys/stat.h>

/* A file with more stretches of data than this has its smallest holes stored as zeros. */
#define ENTRY_STRETCHES_MAX 65536

void drop_entry(struct archive_entry **entry); /* For scoped(). */

/* Its type, mode, owner and time of modification. */
struct archive_entry *entry_new(const char *name, const struct stat *status);
void entry_set_link(struct archive_entry *entry, const char *target, bool hard);
/* fgetxattr, into room for XATTR_SIZE_MAX bytes. */
ssize_t entry_read_xattr(int fd, const char *name, void *value);
/* Those that format.h keeps. */
int entry_add_xattrs(struct archive_entry *entry, int fd);
/* Says where a regular file's data is, if it has holes. */
int entry_add_stretches(struct archive_entry *entry, int fd);
