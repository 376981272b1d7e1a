/* Billing on a real Redis of its own, with the test in the places of a node and of the edge.
 * Times are microseconds since noon. */
#pragma once

#include "billing/billing.h"
#include "tests/unit/billing/usage/fixture.h"

typedef Bothy__V1__UsageServiceExportRequest ExportRequest;
typedef Bothy__Internal__V1__Record Record;
typedef Bothy__Internal__V1__Reading Reading;

#define NOON_US (NOON_S * US_PER_S)

extern struct billing *billing;
extern struct settings settings;
extern struct test_life described; /* What send_life sends. */
extern Reading levels;             /* What send_reading sends beside its arguments. */
extern CallHeader limits;          /* Of the token in call_billing. */
extern struct err failure;

int rig_set_up(void **state);
int rig_tear_down(void **state);
void rig_restart(void);       /* Billing, not Redis. It closes the senders. */
void rig_archive(int64_t us); /* The hours before that time. Nothing else archives any. */

/* The number that a command answers. */
#define ask_redis(...) ask_redis_words((const char *[]){ __VA_ARGS__, NULL })
long long ask_redis_words(const char *const *words);

struct sender {
    struct call *call;
    uint64_t sequence; /* The last that it sent. */
};
/* Starts at billing's cursor. rig_tear_down closes it. */
struct sender *sender_open(const char *node, const char *journal_id);
struct sender *sender_open_as(struct bus_peer peer, const char *journal_id);
void send_record(struct sender *sender, const Record *record);
void send_bytes(struct sender *sender, struct slice record);
void send_life(struct sender *sender, int64_t start_us, bool resumed);
void send_reading(struct sender *sender, int64_t us, uint64_t cpu_total_us, bool last);
/* Of `described`, at once, with a microsecond of CPU in each second. */
void send_whole_life(struct sender *sender, int64_t start_us, int64_t length_us);
void send_census(struct sender *sender, char *workspace_id); /* NULL for none. */
/* Waits until all that it sent is stored. Returns -1, with `failure`, if the stream ends first. */
int await_stored(struct sender *sender);

/* `caller` is a tenant, or empty for the operator. */
struct call *call_billing(enum method_id method, const char *caller, const void *request);
enum call_event await(struct call *call, void *ret_message); /* Fills `failure`. */

struct call *export_open(const char *caller, const ExportRequest *request);
/* Closes the call. Returns "id time duration cpu;" for each row, valid until the next time; or NULL, with `failure`. */
const char *export_read(struct call *call);
const char *export_all(void);
char *export_text(const ExportRequest *request); /* Every tenant's, as it comes. The caller frees it. */
