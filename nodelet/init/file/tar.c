/* UploadTar and DownloadTar. */
#include "common/base/text.h"
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/owners.h"
#include "nodelet/init/file/place.h"
#include "nodelet/init/file/transfer.h"
#include "nodelet/init/file/untar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <iconv.h>

#define MESSAGE_CONTENT_BYTES (128 * KIB)

typedef Bothy__V1__FileServiceUploadTarRequest UploadTarRequest;

/* The linker sends libarchive's calls here. Names are bytes, and the real one would load modules from the image. */
iconv_t __wrap_iconv_open(const char *to, const char *from);  /* NOLINT(*-reserved-identifier,cert-dcl*) */
iconv_t __wrap_iconv_open(const char *to, const char *from) { /* NOLINT(*-reserved-identifier,cert-dcl*) */
    errno = EINVAL;
    return (iconv_t)-1; /* NOLINT(performance-no-int-to-ptr) */
}

struct upload {
    struct file_job *job;
    const UploadTarRequest *first; /* NULL once it has been given. */
    UploadTarRequest *later;
};

static int next_content(void *ctx, struct slice *ret_bytes, struct err *err) {
    struct upload *upload = ctx;
    const UploadTarRequest *request = take_ptr(&upload->first);
    int rc = request ? 1 : file_job_receive(upload->job, &upload->later, err);
    if (rc > 0) *ret_bytes = slice_of_bytes((request ? request : upload->later)->content);
    return rc;
}

int file_upload_tar(struct file_job *job, const void *message, struct err *err) {
    struct upload upload = { .job = job, .first = message };
    scoped(drop_mem) char *path = place_resolve(upload.first->path, NULL, err);
    if (!path) return -1;
    scoped(drop_tree_writer) struct tree_writer *writer = transfer_new_writer(job, TREE_INSIDE, path);
    int rc = untar(next_content, &upload, writer, err);
    message_free(upload.later);
    if (rc < 0 || tree_writer_finish(writer, err) < 0) return -1;

    Bothy__V1__FileServiceUploadTarResponse response = BOTHY__V1__FILE_SERVICE_UPLOAD_TAR_RESPONSE__INIT;
    response.file_count = tree_writer_totals(writer).file_count;
    response.content_bytes = tree_writer_totals(writer).content_bytes;
    return file_job_send(job, &response, err);
}

struct download {
    struct file_job *job;
    struct archive *archive;
    struct archive_entry *header;
    uint64_t left_bytes; /* Of the size that the header gave. */
    struct err failure;
    bool over;
};

static void drop_download(struct download *download) {
    /* Freeing writes the end marker, which after a failure would make a part look like the whole. */
    download->over = true;
    (void)archive_write_free(download->archive);
    archive_entry_free(download->header);
}

static la_ssize_t on_write(struct archive *archive, void *ctx, const void *bytes, size_t len) {
    struct download *download = ctx;
    Bothy__V1__FileServiceDownloadTarResponse response = BOTHY__V1__FILE_SERVICE_DOWNLOAD_TAR_RESPONSE__INIT;
    response.content = bytes_of_slice(slice_of(bytes, len < TREE_PART_BYTES ? len : TREE_PART_BYTES));
    if (download->over || file_job_send(download->job, &response, &download->failure) < 0) return -1;
    return (la_ssize_t)response.content.len;
}

static int fail(struct download *download, struct err *err) {
    if (download->failure.reason) return *err = download->failure, -1;
    const char *cause = archive_error_string(download->archive);
    return err_set(err, ERR_INTERNAL, 0, "cannot write the archive: %s", cause ? cause : "libarchive gives no cause");
}

/* GNU's format, because it takes names of any length and any bytes as they are. The pax format would keep fractions of
 * seconds, but libarchive writes a name that is not ASCII there in a way that GNU tar complains of. */
static int open_archive(struct download *download, bool gzip, struct err *err) {
    struct archive *archive = download->archive;
    if (!archive || !download->header) abort();
    if (archive_write_set_format_gnutar(archive) != ARCHIVE_OK ||
        (gzip && archive_write_add_filter_gzip(archive) != ARCHIVE_OK) ||
        archive_write_set_bytes_per_block(archive, MESSAGE_CONTENT_BYTES) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, download, NULL, on_write, NULL) != ARCHIVE_OK)
        return fail(download, err);
    return 0;
}

static int write_header(struct download *download, const Bothy__V1__File *file, const struct stat *status,
                        struct err *err) {
    struct archive_entry *header = archive_entry_clear(download->header);
    scoped(drop_mem) char *path = text_to_os(file->path), *target = text_to_os(file->link_target);
    download->left_bytes = file->type == FILE_TYPE(REGULAR) ? (uint64_t)status->st_size : 0;
    archive_entry_copy_pathname(header, path);
    archive_entry_set_mode(header, status->st_mode);
    archive_entry_set_size(header, (la_int64_t)download->left_bytes);
    archive_entry_set_mtime(header, file->modify_time->seconds, 0);
    archive_entry_set_uid(header, status->st_uid);
    archive_entry_set_gid(header, status->st_gid);
    archive_entry_copy_uname(header, owners_user_name(status->st_uid));
    archive_entry_copy_gname(header, owners_group_name(status->st_gid));
    if (file->type == FILE_TYPE(SYMLINK)) archive_entry_copy_symlink(header, target);
    if (file->type == FILE_TYPE(HARD_LINK)) archive_entry_copy_hardlink(header, target);
    return archive_write_header(download->archive, header) < ARCHIVE_WARN ? fail(download, err) : 0;
}

static int write_part(struct download *download, const Bothy__V1__File *file, struct err *err) {
    size_t len = file->content.len < download->left_bytes ? file->content.len : download->left_bytes;
    if (len > 0 && archive_write_data(download->archive, file->content.data, len) != (la_ssize_t)len)
        return fail(download, err);
    download->left_bytes -= len;
    if (file->more || download->left_bytes == 0) return 0;
    /* The header has gone, and tar's usual answer of making up zeros would pass for content. */
    return err_set(err, ERR_ABORTED, 0, "%.300s shrank while it was being read; try again",
                   archive_entry_pathname(download->header));
}

int file_download_tar(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceDownloadTarRequest *request = message;
    scoped(drop_tree_reader) struct tree_reader *reader = NULL;
    if (transfer_open_reader(request->path, &reader, err) < 0) return -1;
    scoped(drop_download) struct download download = { .job = job,
                                                       .archive = archive_write_new(),
                                                       .header = archive_entry_new() };
    if (open_archive(&download, request->gzip, err) < 0) return -1;
    int rc;
    for (const Bothy__V1__File *file; (rc = tree_reader_next(reader, &file, err)) > 0;) {
        if (*file->path && write_header(&download, file, tree_reader_status(reader), err) < 0) return -1;
        if (write_part(&download, file, err) < 0 || file_job_check(job, err) < 0) return -1;
    }
    if (rc < 0) return -1;
    return archive_write_close(download.archive) != ARCHIVE_OK ? fail(&download, err) : 0;
}
