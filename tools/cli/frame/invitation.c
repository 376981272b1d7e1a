#include "tools/cli/frame/invitation.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"

#include <fcntl.h>
#include <string.h>

#define PREFIX "bothy1-"
#define AUTHORITY_BYTES_MAX (32 * KIB) /* A word of a command line is at most 128 KiB. */
#define END "end\n"

char *invitation_pack(const struct bothy_settings *settings, const char *secret, struct err *err) {
    scoped(buf_free) struct buf text = { 0 }, word = { 0 }, authority = { 0 };
    if (settings->ca_file[0] && fs_read(AT_FDCWD, settings->ca_file, AUTHORITY_BYTES_MAX, &authority, err) < 0)
        return NULL;
    buf_printf(&text, "%s\n%s\n%s" END, settings->url, secret, buf_cstr(&authority));
    base64_encode_url(buf_slice(&text), &word);
    return mem_printf(PREFIX "%s", buf_cstr(&word));
}

int invitation_unpack(const char *word, struct invitation *invitation, struct err *err) {
    struct buf *text = &invitation->text;
    bool is_whole = base64_decode(slice_str(text_after(word, PREFIX) ?: ""), text) && text->len > strlen(END) &&
                    text_equal(buf_cstr(text) + text->len - strlen(END), END);
    if (is_whole) text->len -= strlen(END);
    char *rest = (char *)buf_cstr(text);
    invitation->url = strsep(&rest, "\n");
    invitation->secret = strsep(&rest, "\n");
    invitation->authority = rest;
    if (is_whole && rest) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "that is no invitation, or not all of one; `bothy admin node invite` prints the whole command");
}
