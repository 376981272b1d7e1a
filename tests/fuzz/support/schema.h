/* Methods, and what must hold for any message that has been unpacked. */
#pragma once

#include "proto/wire/message.h"
#include "proto/wire/method.h"
#include "tests/fuzz/support/fuzz.h"

/* From a line such as "SandboxService/Run". NULL unless it is a public method. */
const struct method *take_method(struct slice *input);
/* NULL, with the sentence checked, if message_unpack refuses it. */
void *unpack_or_null(const ProtobufCMessageDescriptor *descriptor, struct slice bytes);
/* Its strings are UTF-8, its maps are bounded, and it survives protobuf and JSON unchanged. */
void require_sound_message(const void *message);
