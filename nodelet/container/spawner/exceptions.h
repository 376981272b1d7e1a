/* Uses of allowed system calls that are refused all the same. libseccomp cannot say "all but these" of a masked
 * argument, so they are instructions of our own, which go in front of its program. */
#pragma once

#include "common/base/buf.h"

/* Appends them. Any other call falls through to what follows. */
void exceptions_compile(struct buf *program);
