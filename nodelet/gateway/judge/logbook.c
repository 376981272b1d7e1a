#include "nodelet/gateway/judge/logbook.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/message.h"

#include <stdlib.h>

static bool is_alike(const Decision *a, const Decision *b) {
    return a->port == b->port && text_equal(a->host, b->host) && text_equal(a->reason, b->reason) &&
           text_equal(a->rule, b->rule) && a->n_secrets == b->n_secrets;
}

static bool join(struct logbook *logbook, const Decision *line) {
    for (size_t i = LOGBOOK_SINGLES_MAX; i < logbook->count; i++) {
        Decision *group = logbook->lines[i];
        if (!is_alike(group, line)) continue;
        *group->time = *line->time;
        group->sent_bytes += line->sent_bytes;
        group->received_bytes += line->received_bytes;
        group->count += group->count < UINT32_MAX;
        return true;
    }
    return false;
}

void logbook_add(struct logbook *logbook, const struct passing *passing, int64_t now_us) {
    Google__Protobuf__Timestamp time = timestamp_from_us(now_us);
    Google__Protobuf__Duration duration = duration_from_ms(passing->duration_ms);
    struct target target = passing->target;
    bool single = logbook->count < LOGBOOK_SINGLES_MAX;
    struct address_text address = { "" };
    if (target.address && (single || !target.name[0])) address = address_format(*target.address);
    char *secrets[POLICY_SECRETS_MAX];
    Decision line = BOTHY__V1__EGRESS_DECISION__INIT;
    line.time = &time;
    line.host = target.name[0] ? (char *)target.name : address.text;
    line.port = target.port;
    line.address = address.text;
    line.reason = (char *)outcome_name(passing->verdict.outcome);
    line.message = (char *)passing->verdict.why;
    line.rule = (char *)passing->verdict.rule;
    line.sent_bytes = passing->sent_bytes;
    line.received_bytes = passing->received_bytes;
    line.count = 1;
    line.duration = single ? &duration : NULL;
    line.secrets = secrets;
    if (passing->secrets)
        MAP_FOREACH(entry, passing->secrets)
            if (line.n_secrets < COUNT_OF(secrets)) secrets[line.n_secrets++] = entry->key;
    if (join(logbook, &line)) return;
    if (logbook->count >= LOGBOOK_SINGLES_MAX + LOGBOOK_GROUPS_MAX) {
        line.host = line.address = line.rule = line.message = "";
        line.port = 0;
        line.n_secrets = 0;
        if (join(logbook, &line)) return;
    }
    logbook->lines = mem_resize(logbook->lines, logbook->count + 1, sizeof *logbook->lines);
    logbook->lines[logbook->count++] = message_clone(&line);
}

void logbook_clear(struct logbook *logbook) {
    while (logbook->count) message_free(logbook->lines[--logbook->count]);
    free(take_ptr(&logbook->lines));
}
