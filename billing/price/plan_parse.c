/* A plan's YAML. docs/billing.md describes it. */
#include "billing/price/plan.h"
#include "common/base/mem.h"
#include "common/yaml.h"

#include <strings.h>

#define SOURCE_NAME "plan"
#define VERSION_MAX 1000000

/* A key of a mapping, and its value if that is there. */
struct field {
    const char *key;
    bool is_required;
    const yaml_node_t *node;
};

static int at(const yaml_node_t *node, const char *key, struct err *err) {
    return err_wrap(err, SOURCE_NAME ":%zu: `%.60s`", node->start_mark.line + 1, key);
}

static int refuse(const yaml_node_t *node, const char *key, const char *sentence, struct err *err) {
    err_set(err, ERR_INVALID_ARGUMENT, 0, "%s", sentence);
    return at(node, key, err);
}

static int refuse_key(const yaml_node_t *node, const struct field *fields, struct err *err) {
    scoped(buf_free) struct buf sentence = { 0 };
    for (const struct field *field = fields; field->key; field++)
        buf_printf(&sentence, "%s%s", field == fields ? "there is no such key; use one of " : ", ", field->key);
    return refuse(node, yaml_scalar(node) ?: "", buf_cstr(&sentence), err);
}

/* The fields end with a zeroed one. */
static int read_mapping(yaml_document_t *document, const yaml_node_t *node, const char *key, struct field *fields,
                        struct err *err) {
    if (node->type != YAML_MAPPING_NODE) return refuse(node, key, "write `key: value` lines here", err);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *name = yaml_document_get_node(document, pair->key);
        struct field *field = fields;
        while (field->key && !text_equal(field->key, yaml_scalar(name) ?: "")) field++;
        if (!field->key) return refuse_key(name, fields, err);
        if (field->node) return refuse(name, field->key, "it is there twice", err);
        field->node = yaml_document_get_node(document, pair->value);
    }
    for (const struct field *field = fields; field->key; field++)
        if (field->is_required && !field->node) return refuse(node, field->key, "add this key", err);
    return 0;
}

/* Gives the fallback if the field is absent, and NULL after an error. */
static const char *read_text(const struct field *field, const char *fallback, struct err *err) {
    if (!field->node) return fallback;
    const char *text = yaml_scalar(field->node);
    if (text && text[0] && strlen(text) == field->node->data.scalar.length) return text;
    refuse(field->node, field->key, "give it a single value", err);
    return NULL;
}

/* These two leave the value as it is if the field is absent. */
static int read_nano(const struct field *field, nano *value, struct err *err) {
    if (!field->node) return 0;
    const char *text = read_text(field, NULL, err);
    if (!text) return -1;
    return nano_parse(text, value, err) < 0 ? at(field->node, field->key, err) : 0;
}

static int read_money(const struct field *field, const char *currency, money *amount, struct err *err) {
    if (!field->node) return 0;
    const char *text = read_text(field, NULL, err);
    if (!text) return -1;
    return money_parse(text, currency, amount, err) < 0 ? at(field->node, field->key, err) : 0;
}

static int read_unit(const struct field *field, struct price *price, struct err *err) {
    static const struct {
        const char *word, *name;
        uint64_t seconds;
    } times[] = { { "second", "Seconds", 1 },
                  { "minute", "Minutes", 60 },
                  { "hour", "Hours", SECONDS_PER_HOUR },
                  { "day", "Days", SECONDS_PER_DAY },
                  { "month", "Months", (uint64_t)HOURS_PER_MONTH * SECONDS_PER_HOUR } };
    const char *word = read_text(field, meters[price->meter].is_storage ? "month" : "hour", err);
    if (!word) return -1;
    if (field->node && !meter_is_timed(price->meter))
        return refuse(field->node, field->key, "this meter has no time in it; remove the key", err);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        if (strcasecmp(word, times[i].word) != 0) continue;
        price->unit = unit_of(price->meter, times[i].seconds, times[i].name);
        return 0;
    }
    return refuse(field->node, field->key, "use second, minute, hour, day or month", err);
}

static int read_tiers(yaml_document_t *document, const struct field *field, struct price *price, struct err *err) {
    const yaml_node_t *list = field->node;
    if (!list) return 0;
    if (list->type != YAML_SEQUENCE_NODE || list->data.sequence.items.top - list->data.sequence.items.start > TIERS_MAX)
        return refuse(list, field->key, "write a list of up to 8, each like {above: 1000, price: 0.03}", err);
    for (const yaml_node_item_t *item = list->data.sequence.items.start; item < list->data.sequence.items.top; item++) {
        struct field fields[] = { { "above", true }, { "price", true }, { 0 } };
        struct tier *tier = &price->tiers[price->tier_count++];
        if (read_mapping(document, yaml_document_get_node(document, *item), field->key, fields, err) < 0 ||
            read_nano(&fields[0], &tier->above, err) < 0 || read_nano(&fields[1], &tier->price, err) < 0)
            return -1;
        if (tier->above <= (tier == price->tiers ? 0 : tier[-1].above))
            return refuse(fields[0].node, fields[0].key, "it must be over 0, and over that of the tier before", err);
    }
    return 0;
}

static int read_price(yaml_document_t *document, const struct field *given, struct price *price, struct err *err) {
    enum { PRICE, PER, ALLOWANCE, TIERS };
    struct field fields[] = { { "price", true }, { "per" }, { "allowance" }, { "tiers" }, { 0 } };
    if (yaml_scalar(given->node))
        fields[PRICE] = *given;
    else if (read_mapping(document, given->node, given->key, fields, err) < 0)
        return -1;
    if (read_nano(&fields[PRICE], &price->price, err) < 0 || read_unit(&fields[PER], price, err) < 0 ||
        read_nano(&fields[ALLOWANCE], &price->allowance, err) < 0)
        return -1;
    return read_tiers(document, &fields[TIERS], price, err);
}

static int read_prices(yaml_document_t *document, const struct field *given, struct plan *plan, struct err *err) {
    struct field fields[METER_COUNT + 1] = { 0 };
    for (enum meter meter = 0; meter < METER_COUNT; meter++) fields[meter].key = meters[meter].name;
    if (read_mapping(document, given->node, given->key, fields, err) < 0) return -1;
    for (enum meter meter = 0; meter < METER_COUNT; meter++) {
        if (!fields[meter].node) continue;
        struct price *price = &plan->prices[plan->price_count++];
        price->meter = meter;
        if (read_price(document, &fields[meter], price, err) < 0) return -1;
    }
    return 0;
}

static int set_name(struct plan *plan, const char *text, struct err *err) {
    text_copy(plan->name, text);
    return name_check("a plan's name", text, err);
}

static int set_version(struct plan *plan, const char *text, struct err *err) {
    uint64_t version;
    if (!text_parse_u64(text, &version) || !version || version > VERSION_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a whole number from 1 to %d", text, VERSION_MAX);
    plan->version = (uint32_t)version;
    return 0;
}

static int set_effective(struct plan *plan, const char *text, struct err *err) {
    if (when_parse(text, &plan->effective, err) < 0) return -1;
    if (plan->effective.is_date) plan->effective.date.day = plan->effective.date.day ?: 1;
    return 0;
}

static int set_currency(struct plan *plan, const char *text, struct err *err) {
    text_copy(plan->currency, text);
    if (strlen(text) == 3 && strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 3) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a code of three capitals, such as USD or EUR", text);
}

static int set_description(struct plan *plan, const char *text, struct err *err) {
    text_copy(plan->description, text);
    /* A block scalar ends with one. */
    char *end = plan->description + strlen(plan->description);
    if (end > plan->description && end[-1] == '\n') end[-1] = '\0';
    return name_check_text("it", strlen(text) > TEXT_BYTES_MAX ? text : plan->description, err);
}

static int set_private(struct plan *plan, const char *text, struct err *err) {
    plan->is_private = strcasecmp(text, "true") == 0 || strcasecmp(text, "yes") == 0;
    if (plan->is_private || strcasecmp(text, "false") == 0 || strcasecmp(text, "no") == 0) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "write true or false");
}

static int read_plan(yaml_document_t *document, struct plan *plan, struct err *err) {
    static int (*const setters[])(struct plan *, const char *, struct err *) = { set_name,        set_version,
                                                                                 set_effective,   set_currency,
                                                                                 set_description, set_private };
    enum { MINIMUM = COUNT_OF(setters), CREDIT, PRICES };
    struct field fields[] = {
        { "name", true }, { "version", true }, { "effective", true }, { "currency", true }, { "description" },
        { "private" },    { "minimum" },       { "credit" },          { "prices", true },   { 0 }
    };
    const yaml_node_t *root = yaml_document_get_root_node(document);
    if (!root)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, SOURCE_NAME ":1: it is empty; docs/billing.md has an example");
    if (read_mapping(document, root, "name", fields, err) < 0) return -1;
    for (size_t i = 0; i < COUNT_OF(setters); i++) {
        if (!fields[i].node) continue;
        const char *text = read_text(&fields[i], NULL, err);
        if (!text) return -1;
        if (setters[i](plan, text, err) < 0) return at(fields[i].node, fields[i].key, err);
    }
    if (read_money(&fields[MINIMUM], plan->currency, &plan->minimum, err) < 0 ||
        read_money(&fields[CREDIT], plan->currency, &plan->credit, err) < 0)
        return -1;
    return read_prices(document, &fields[PRICES], plan, err);
}

struct plan *plan_parse(const char *source, struct err *err) {
    scoped(drop_mem) struct plan *plan = mem_alloc(1, sizeof *plan + strlen(source) + 1);
    memcpy(plan->source, source, strlen(source) + 1);
    scoped(yaml_document_delete) yaml_document_t document = { 0 };
    if (yaml_read(SOURCE_NAME, slice_str(source), &document, err) < 0 || read_plan(&document, plan, err) < 0)
        return NULL;
    return take_ptr(&plan);
}
