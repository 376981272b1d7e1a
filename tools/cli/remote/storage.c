/* How a workspace or a volume stands in the store. */
#include "tools/cli/remote/storage.h"

#include "tools/cli/frame/output.h"
#include "tools/cli/remote/values.h"

void storage_print(const struct bothy_storage *storage) {
    if (!storage) return;
    struct short_text behind = duration_text((storage->behind_ms + 999) / 1000 * 1000);
    if (!storage->behind_ms)
        output_field("stored", "all of it%s", storage->store_only ? ", and it has left its node's disk" : "");
    else if (storage->time_us)
        output_field("stored", "up to %s; losing its node would lose at most %s", time_text(storage->time_us).text,
                     behind.text);
    else
        output_field("stored", "not yet; losing its node would lose all %s of it", behind.text);
    output_field("store error", "%s", storage->error);
}
