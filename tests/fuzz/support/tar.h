/* Puts the checksums of a tar file's headers right, or few changes would get past them. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK_BYTES = 512, CHECKSUM_AT = 148, CHECKSUM_BYTES = 8, MAGIC_AT = 257 };

static inline void mend_checksums(uint8_t *archive, size_t len) {
    for (uint8_t *block = archive; len >= BLOCK_BYTES; block += BLOCK_BYTES, len -= BLOCK_BYTES) {
        if (memcmp(block + MAGIC_AT, "ustar", 5) != 0) continue;
        memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
        unsigned sum = 0;
        for (size_t i = 0; i < BLOCK_BYTES; i++) sum += block[i];
        (void)snprintf((char *)block + CHECKSUM_AT, CHECKSUM_BYTES, "%06o", sum);
    }
}
