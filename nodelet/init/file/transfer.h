/* What the transfers of trees have in common, whether as messages or as tar. */
#pragma once

#include "nodelet/init/file/job.h"
#include "proto/tree/reader.h"
#include "proto/tree/writer.h"

/* `destination` is the kernel's bytes. */
struct tree_writer *transfer_new_writer(const struct file_job *job, enum tree_placement placement,
                                        const char *destination);
/* `text` is the request's `path`. */
int transfer_open_reader(const char *text, struct tree_reader **ret_reader, struct err *err);
