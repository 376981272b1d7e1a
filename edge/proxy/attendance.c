#include "edge/proxy/attendance.h"

#include "common/base/clock.h"

struct attendance {
    struct nodes *nodes;
    struct map channels; /* By node. */
    attendance_stopping_fn *stopping;
    void *ctx;
};

struct channel {
    struct attendance *attendance;
    char *node;
    struct call *call;    /* NULL until there is something to tell. */
    struct map attendees; /* By workspace. */
};

struct attendee {
    struct channel *channel;
    char *workspace_id;
    uint16_t port;
    struct presence presence;
};

static void on_news(void *ctx) {
    struct channel *channel = ctx;
    const Bothy__Internal__V1__ProxyServiceAttendResponse *news;
    struct err err;
    enum call_event event;
    while ((event = call_receive(channel->call, &news, &err)) == CALL_MESSAGE) {
        struct attendee *attendee = map_get(&channel->attendees, news->workspace_id);
        if (attendee) attendee_note(attendee, PRESENCE_ASLEEP, 0);
        if (attendee && news->stopping) channel->attendance->stopping(channel->attendance->ctx, news->workspace_id);
    }
    if (event == CALL_WAIT) return;
    call_close(take_ptr(&channel->call), NULL);
    MAP_FOREACH(entry, &channel->attendees) attendee_note(entry->value, PRESENCE_CUT_OFF, 0);
}

static bool can_send(struct channel *channel) {
    if (channel->call) return call_has_room(channel->call);
    struct err unlisted;
    struct link_client *link = nodes_link(channel->attendance->nodes, channel->node, &unlisted);
    if (!link) return false;
    channel->call = link_client_call(link, METHOD_PROXY_ATTEND, NULL);
    call_watch(channel->call, on_news, channel);
    return true;
}

void attendee_note(struct attendee *attendee, enum presence_event event, uint16_t port) {
    uint64_t now_ms = clock_monotonic_ms();
    if (port) attendee->port = port;
    struct presence_word word = presence_after(&attendee->presence, event, now_ms);
    if (!word.tell) return;
    if (!can_send(attendee->channel)) {
        presence_after(&attendee->presence, PRESENCE_CUT_OFF, now_ms);
        return;
    }
    Bothy__Internal__V1__ProxyServiceAttendRequest use = BOTHY__INTERNAL__V1__PROXY_SERVICE_ATTEND_REQUEST__INIT;
    use.workspace_id = attendee->workspace_id;
    use.port = attendee->port;
    use.wakes = word.wakes;
    use.in_flight = word.in_flight;
    call_send(attendee->channel->call, &use);
}

struct attendee *attendee_new(struct attendance *attendance, const char *node, const char *workspace_id) {
    struct channel *channel = map_get(&attendance->channels, node);
    if (!channel) {
        map_put(&attendance->channels, node, channel = mem_new(struct channel));
        *channel = (struct channel){ .attendance = attendance, .node = mem_strdup(node) };
    }
    struct attendee *attendee = mem_new(struct attendee);
    *attendee = (struct attendee){ .channel = channel, .workspace_id = mem_strdup(workspace_id) };
    map_put(&channel->attendees, workspace_id, attendee);
    return attendee;
}

void attendee_free(struct attendee *attendee) {
    map_remove(&attendee->channel->attendees, attendee->workspace_id);
    free(attendee->workspace_id);
    free(attendee);
}

struct attendance *attendance_new(struct nodes *nodes, attendance_stopping_fn *stopping, void *ctx) {
    struct attendance *attendance = mem_new(struct attendance);
    *attendance = (struct attendance){ .nodes = nodes, .stopping = stopping, .ctx = ctx };
    return attendance;
}

static void channel_free(void *value) {
    struct channel *channel = value;
    call_close(channel->call, NULL);
    free(channel->node);
    free(channel);
}

void attendance_free(struct attendance *attendance) {
    map_clear(&attendance->channels, channel_free);
    free(attendance);
}
