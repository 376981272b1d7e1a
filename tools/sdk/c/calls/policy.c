#include "tools/sdk/c/calls/policy.h"

#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

/* In the API a time that is absent takes its default, and one of zero turns the step off. */
static Google__Protobuf__Duration *step_time(struct pool *pool, uint64_t ms) {
    return ms == BOTHY_NEVER ? request_message(pool, &google__protobuf__duration__descriptor)
                             : request_duration(pool, ms);
}

int policy_limit_time(struct pool *pool, void *request, const struct bothy_time_limit *given, struct err *err) {
    struct bothy_time_limit limit;
    if (!given || options_read(&limit, given, err) < 0) return given ? -1 : 0;
    Bothy__V1__TimeLimit *message = MEMBER(request, "time_limit", void *) =
        request_message(pool, &bothy__v1__time_limit__descriptor);
    message->after = step_time(pool, limit.after_ms);
    return request_set_word(message, "step", limit.step, err);
}

int policy_set(struct pool *pool, void *request, const struct bothy_container *container, struct err *err) {
    struct bothy_idle_policy idle;
    struct bothy_retention retention;
    if (options_read(&idle, container->idle, err) < 0 || options_read(&retention, container->retention, err) < 0)
        return -1;
    if (container->idle) {
        Bothy__V1__IdlePolicy *message = request_message(pool, &bothy__v1__idle_policy__descriptor);
        message->sleep_after = step_time(pool, idle.sleep_after_ms);
        message->stop_after = step_time(pool, idle.stop_after_ms);
        message->expire_after = step_time(pool, idle.expire_after_ms);
        MEMBER(request, "idle", void *) = message;
    }
    if (container->retention) {
        Bothy__V1__Retention *message = request_message(pool, &bothy__v1__retention__descriptor);
        message->max_count = retention.max_count;
        message->max_age = request_duration(pool, retention.max_age_ms);
        MEMBER(request, "retention", void *) = message;
    }
    return policy_limit_time(pool, request, container->time_limit, err);
}

const struct bothy_idle_policy *policy_describe_idle(struct pool *pool, const Bothy__V1__IdlePolicy *from) {
    from = from ?: request_message(pool, &bothy__v1__idle_policy__descriptor);
    struct bothy_idle_policy idle = { sizeof idle, result_duration_ms(from->sleep_after) ?: BOTHY_NEVER,
                                      result_duration_ms(from->stop_after) ?: BOTHY_NEVER,
                                      result_duration_ms(from->expire_after) ?: BOTHY_NEVER };
    return pool_keep(pool, mem_copy(&idle, sizeof idle));
}

const struct bothy_retention *policy_describe_retention(struct pool *pool, const Bothy__V1__Retention *from) {
    struct bothy_retention *retention = pool_alloc(pool, 1, sizeof *retention);
    retention->size = sizeof *retention;
    retention->max_age_ms = from ? result_duration_ms(from->max_age) : 0;
    retention->max_count = from ? from->max_count : 0;
    return retention;
}

static void describe_activity(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Activity *from = message;
    *(struct bothy_activity *)item = (struct bothy_activity){
        .time_us = result_time_us(from->time),
        .cause = from->cause,
        .detail = from->detail,
        .next_step = from->next_step ? result_word(pool, &bothy__v1__idle_step__descriptor, (int)from->next_step) : "",
        .deadline_time_us = result_time_us(from->deadline_time),
        .in_flight = from->in_flight,
    };
}

const struct result_type activity_type = { sizeof(struct bothy_activity), describe_activity };
