/* Delivers each webhook's events from Redis, in order. Its cursor is saved after the delivery, so a new leader may
 * repeat an event but skips none. A tenant has one request under way at a time, so its slow URL delays no other's. */
#pragma once

#include "scheduler/saving/history.h"
#include "scheduler/scheduler.h"

#define WEBHOOKS_MAX 10 /* For each tenant. */
#define WEBHOOK_TYPES_MAX 32
#define WEBHOOK_RETRY_FIRST_MS 1000 /* It doubles. */
#define WEBHOOK_RETRY_MS_MAX (600 * 1000)
#define WEBHOOK_EVENT_LIFETIME_S 86400 /* One that fails when it is older is dropped. */

struct webhooks *webhooks_new(struct scheduler *scheduler);
void webhooks_note_saved(struct webhooks *webhooks, const Transaction *step);
void webhooks_stop(struct webhooks *webhooks); /* It turns the loop. This and the next accept NULL. */
void webhooks_free(struct webhooks *webhooks); /* After Redis's callbacks have run. */

Bothy__V1__Webhook *webhooks_describe(const struct webhooks *webhooks,
                                      const StoredWebhook *stored); /* For message_free. */
size_t webhooks_count_failing(const struct webhooks *webhooks);
char *webhooks_unseal(const struct vault *vault, const StoredWebhook *stored); /* Its secret, for free(); or NULL. */
