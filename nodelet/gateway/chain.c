#include "nodelet/gateway/chain.h"

#include "common/base/buf.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "nodelet/gateway/judge/inspect.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define ANSWER_BYTES_MAX (8 * KIB)

static void drop_url(CURLU **url) { curl_url_cleanup(*url); }

/* "" if it has none. The caller frees it. */
static char *part_of(CURLU *url, CURLUPart which) {
    char *part = NULL;
    (void)curl_url_get(url, which, &part, which == CURLUPART_PORT ? CURLU_DEFAULT_PORT : CURLU_URLDECODE);
    char *copy = mem_strdup(part ?: "");
    curl_free(part);
    return copy;
}

int chain_parse(const char *text, const char *target, struct chain *chain, struct err *err) {
    chain->by_name = text_equal(target, "name");
    if (!chain->by_name && !text_equal(target, "address"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`proxy_target` cannot be \"%s\"; write address or name", target);
    if (!text[0]) return 0;
    scoped(drop_url) CURLU *url = curl_url();
    if (!text_after(text, "http://") || curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`proxy` is not of the form http://[USER:PASSWORD@]HOST:PORT");
    scoped(drop_mem) char *host = part_of(url, CURLUPART_HOST), *port = part_of(url, CURLUPART_PORT),
                          *user = part_of(url, CURLUPART_USER), *password = part_of(url, CURLUPART_PASSWORD),
                          *pair = mem_printf("%s:%s", user, password);
    scoped(buf_free) struct buf encoded = { 0 };
    base64_encode(slice_str(pair), &encoded);
    chain->host = mem_strdup(host_of_authority(slice_str(host)).text);
    chain->port = (uint16_t)strtoul(port, NULL, 10);
    chain->authorization =
        user[0] ? mem_printf("Proxy-Authorization: Basic %s\r\n", buf_cstr(&encoded)) : mem_strdup("");
    return 0;
}

void chain_free(struct chain *chain) {
    free(chain->host);
    free(chain->authorization);
}

int chain_ask(const struct chain *chain, int fd, struct target target) {
    struct rule_text where = rule_for(target.address ? address_format(*target.address).text : target.name, target.port);
    scoped(drop_mem) char *request =
        mem_printf("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", where.text, where.text, chain->authorization);
    return fs_write_all(fd, slice_str(request));
}

int chain_read_status(int fd) {
    char head[ANSWER_BYTES_MAX];
    ssize_t len = recv(fd, head, sizeof head, MSG_PEEK);
    if (len <= 0) return len < 0 && errno == EAGAIN ? 0 : -1;
    const char *end = memmem(head, (size_t)len, "\r\n\r\n", 4);
    if (!end) return len == sizeof head ? -1 : 0;
    if (end - head < (ptrdiff_t)strlen("HTTP/1.1 200") || !text_after(head, "HTTP/1.") ||
        recv(fd, head, (size_t)(end + 4 - head), 0) < 0)
        return -1;
    long status = isdigit((unsigned char)head[9]) ? strtol(head + 9, NULL, 10) : 0;
    return status >= 100 && status <= 599 ? (int)status : -1;
}
