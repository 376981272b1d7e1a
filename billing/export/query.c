#include "billing/export/query.h"

#include "proto/wire/caller.h"
#include "proto/wire/field.h"

typedef Bothy__V1__UsageServiceExportRequest ExportRequest;

static int read_bound(const void *request, const char *time_field, const char *date_field, bool *ret_is_given,
                      struct when *ret_when, struct err *err) {
    const Google__Protobuf__Timestamp *time = message_get_message(request, time_field);
    const char *date = message_get_string(request, date_field);
    *ret_is_given = time || date[0];
    if (time && date[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "give `%s` or `%s`, not both", time_field, date_field);
    return date[0] ? when_parse(date, ret_when, err) : timestamp_to_us(time, time_field, &ret_when->wall_us, err);
}

static int read_time(const void *request, struct query *query, struct err *err) {
    const char *month = message_get_string(request, "month");
    if (read_bound(request, "start_time", "start_date", &query->has_start, &query->start, err) < 0 ||
        read_bound(request, "end_time", "end_date", &query->has_end, &query->end, err) < 0)
        return -1;
    if ((query->has_start || query->has_end) + (month[0] != 0) + (query->invoice[0] != 0) > 1)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "a month, an invoice, or a start and an end each set the time; give one of them");
    if (!month[0]) return 0;
    query->has_start = query->has_end = query->start.is_date = query->end.is_date = true;
    if (month_parse(month, &query->start.date.month, err) < 0) return -1;
    query->end.date.month = query->start.date.month + 1;
    return 0;
}

static int read_group(const char *word, struct grouping *grouping, struct err *err) {
    const char *label = text_after(word, "label:");
    bool *flag = text_equal(word, "project")     ? &grouping->by_project
                 : text_equal(word, "workspace") ? &grouping->by_workspace
                 : text_equal(word, "api_key")   ? &grouping->by_api_key
                                                 : NULL;
    grouping->is_on = true;
    if (flag) *flag = true;
    if (flag || text_equal(word, "tenant")) return 0;
    if (!label)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "rows cannot be grouped by \"%.60s\"; use tenant, project, workspace, api_key or label:KEY",
                       word);
    for (size_t i = 0; i < grouping->label_count; i++)
        if (text_equal(grouping->labels[i], label)) return 0;
    if (grouping->label_count == GROUPS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "rows can be grouped by at most %d labels; name fewer",
                       GROUPS_MAX);
    grouping->labels[grouping->label_count++] = label;
    return name_check("a label's key", label, err);
}

static int read_layout(const ExportRequest *request, struct query *query, struct err *err) {
    if ((unsigned)request->period > USAGE_PERIOD(MONTH))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "period %d is unknown; ask for seconds, minutes, hours, days or months", (int)request->period);
    if ((unsigned)request->format > USAGE_FORMAT(FOCUS))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "format %d is unknown; ask for CSV, JSON Lines or FOCUS",
                       (int)request->format);
    bool is_focus = request->format == USAGE_FORMAT(FOCUS);
    query->format = request->format ?: USAGE_FORMAT(CSV);
    query->period = request->period ?: is_focus ? USAGE_PERIOD(HOUR) : USAGE_PERIOD(SECOND);
    query->line = request->line;
    for (size_t i = 0; i < request->n_group_by; i++)
        if (read_group(request->group_by[i], &query->grouping, err) < 0) return -1;
    if (is_focus && query->grouping.is_on)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "FOCUS has a row for each resource; group in CSV or JSON Lines");
    if (query->line && !query->invoice[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a line is one of an invoice's; name that too");
    return 0;
}

int query_read(const void *message, const CallHeader *caller, struct query *ret_query, struct err *err) {
    const ProtobufCMessage *request = message;
    struct field_values labels =
        field_values(request, protobuf_c_message_descriptor_get_field_by_name(request->descriptor, "labels"));
    *ret_query = (struct query){ caller, BOTHY__INTERNAL__V1__SELECTION__INIT,
                                 .invoice = message_get_string(request, "invoice") };
    Selection *selection = &ret_query->selection;
    selection->project = (char *)message_get_string(request, "project");
    selection->workspace = (char *)message_get_string(request, "workspace");
    if (!selection->workspace[0]) selection->workspace = caller->only_workspace_id;
    selection->api_key = (char *)message_get_string(request, "api_key");
    selection->n_labels = labels.count;
    selection->labels = labels.first;
    if (read_time(request, ret_query, err) < 0) return -1;
    if (ret_query->invoice[0] &&
        !(caller->scopes & SCOPE_BILLING && !caller->only_project[0] && !caller->only_workspace_id[0]))
        return err_set(err, ERR_PERMISSION_DENIED, 0,
                       "this token may not read invoices; use one for the whole tenant whose role is finance or admin");
    bool is_export = request->descriptor == &bothy__v1__usage_service_export_request__descriptor;
    return is_export ? read_layout(message, ret_query, err) : 0;
}

int query_time(const struct query *query, const struct terms *terms, struct interval fallback,
               struct interval *ret_time, struct err *err) {
    ret_time->start = query->has_start ? terms_resolve(terms, query->start) : fallback.start;
    ret_time->end = query->has_end ? terms_resolve(terms, query->end) : fallback.end;
    if (query->has_start && query->has_end && ret_time->start > ret_time->end)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the start, %s, is after the end, %s; swap them",
                       when_text(query->start).text, when_text(query->end).text);
    ret_time->end = MAX(ret_time->start, ret_time->end);
    return 0;
}

bool query_reaches(const struct query *query, const Life *life) {
    const Placement *placement = life->placement;
    return caller_reaches(query->caller, placement->tenant, placement->project,
                          life_is_of_a_workspace(life) ? placement->id : "");
}

bool query_is_of_whole_tenants(const struct query *query) {
    const Selection *selection = &query->selection;
    return !selection->project[0] && !selection->workspace[0] && !selection->api_key[0] && !selection->n_labels &&
           !query->caller->only_project[0];
}
