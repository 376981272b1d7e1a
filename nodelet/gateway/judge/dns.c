#include "nodelet/gateway/judge/dns.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define HEAD_BYTES 12
#define FLAG_RESPONSE_OR_OPCODE 0xf8
#define CODE_NO_SUCH_NAME 3
#define FIRST_STAND_IN 0xc6120000U /* 198.18.0.0 */
#define STAND_IN_MASK 0x1ffffU

bool dns_parse(struct slice packet, struct dns_query *ret_query) {
    struct slice rest = packet, head, size, label, kind;
    if (!slice_take(&rest, HEAD_BYTES, &head) || (head.ptr[2] & FLAG_RESPONSE_OR_OPCODE) || head.ptr[4] != 0 ||
        head.ptr[5] != 1)
        return false;
    char *name = ret_query->name;
    size_t len = 0;
    bool has_dot_within = false;
    for (;;) {
        if (!slice_take(&rest, 1, &size) || size.ptr[0] > 63 || !slice_take(&rest, size.ptr[0], &label)) return false;
        if (label.len == 0) break;
        if (len + (len > 0) + label.len > HOST_CHARS_MAX) return false;
        if (len > 0) name[len++] = '.';
        memcpy(name + len, label.ptr, label.len);
        len += label.len;
        has_dot_within |= memchr(label.ptr, '.', label.len) != NULL;
    }
    if (!slice_take(&rest, 4, &kind)) return false;
    name[has_dot_within || !host_is_valid(name, len) ? 0 : len] = '\0';
    text_lower(name);
    ret_query->type = (uint16_t)(kind.ptr[0] << 8 | kind.ptr[1]);
    ret_query->packet = slice_of(packet.ptr, packet.len - rest.len);
    return true;
}

size_t dns_answer(const struct dns_query *query, const struct address *address, uint8_t out[DNS_PACKET_BYTES_MAX]) {
    /* It points at the question's name. */
    static const uint8_t record[] = { 0xc0, HEAD_BYTES, 0, DNS_TYPE_A, 0, 1, 0, 0, 0, DNS_TTL_S, 0, 4 };
    size_t len = query->packet.len;
    memcpy(out, query->packet.ptr, len);
    out[2] = 0x84 | (out[2] & 1);                      /* An authoritative response. */
    out[3] = 0x80 | (address ? 0 : CODE_NO_SUCH_NAME); /* Recursion is available. */
    memset(out + 6, 0, HEAD_BYTES - 6);
    if (!address || query->type != DNS_TYPE_A) return len;
    out[7] = 1;
    memcpy(out + len, record, sizeof record);
    memcpy(out + len + sizeof record, address->bytes + 12, 4);
    return len + sizeof record + 4;
}

struct stand_in {
    struct address address;
    TAILQ_ENTRY(stand_in) link;
    char name[];
};

bool address_is_stand_in(struct address address) {
    return address_is_v4(address) && (address_v4(address) & ~STAND_IN_MASK) == FIRST_STAND_IN;
}

static struct address numbered(uint32_t number) { return address_from_v4(FIRST_STAND_IN | (number & STAND_IN_MASK)); }

struct address stand_in_usual(const char *name) {
    uint32_t hash = 2166136261U; /* FNV-1a. A workspace that makes its names collide confuses only itself. */
    for (; *name; name++) hash = (hash ^ (uint8_t)*name) * 16777619U;
    return numbered(hash ^ hash >> 17);
}

static struct short_text key_of(struct address address) {
    struct short_text key;
    text_hex(slice_of(address.bytes + 12, 4), key.text);
    return key;
}

static void forget_oldest(struct stand_ins *stand_ins) {
    struct stand_in *oldest = TAILQ_FIRST(&stand_ins->by_use);
    TAILQ_REMOVE(&stand_ins->by_use, oldest, link);
    map_remove(&stand_ins->by_address, key_of(oldest->address).text);
    free(map_remove(&stand_ins->by_name, oldest->name));
}

static const struct stand_in *use(struct stand_ins *stand_ins, struct stand_in *stand_in) {
    TAILQ_REMOVE(&stand_ins->by_use, stand_in, link);
    TAILQ_INSERT_TAIL(&stand_ins->by_use, stand_in, link);
    return stand_in;
}

struct address stand_in_for(struct stand_ins *stand_ins, const char *name) {
    struct stand_in *found = map_get(&stand_ins->by_name, name);
    if (!found) {
        if (stand_ins->by_name.count == 0) TAILQ_INIT(&stand_ins->by_use);
        if (stand_ins->by_name.count == STAND_INS_MAX) forget_oldest(stand_ins);
        found = mem_alloc(1, sizeof *found + strlen(name) + 1);
        memcpy(found->name, name, strlen(name) + 1);
        found->address = stand_in_usual(name);
        while (map_get(&stand_ins->by_address, key_of(found->address).text))
            found->address = numbered(address_v4(found->address) + 1);
        map_put(&stand_ins->by_name, name, found);
        map_put(&stand_ins->by_address, key_of(found->address).text, found);
        TAILQ_INSERT_TAIL(&stand_ins->by_use, found, link);
    }
    return use(stand_ins, found)->address;
}

const char *stand_in_name(struct stand_ins *stand_ins, struct address address) {
    struct stand_in *found = map_get(&stand_ins->by_address, key_of(address).text);
    return found ? use(stand_ins, found)->name : NULL;
}

void stand_ins_free(struct stand_ins *stand_ins) {
    map_clear(&stand_ins->by_address, NULL);
    map_clear(&stand_ins->by_name, free);
}
