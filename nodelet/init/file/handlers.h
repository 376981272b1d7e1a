/* The methods of FileService, which proto/bothy/v1/file.proto specifies. */
#pragma once

#include "nodelet/init/file/job.h"

file_handler_fn file_read, file_write, file_stat, file_list, file_make_directory, file_move, file_remove, file_search,
    file_watch, file_upload_tar, file_download_tar, file_upload, file_download;
