#include "nodelet/container/spawner/exceptions.h"

#include "common/base/mem.h"

#include <errno.h>
#include <linux/btrfs.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an argument's low half comes first");

/* The kernel reads only the low half of an int, so a test of all 64 bits could be got round. */
#define LOAD_LOW(index) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[index]))
#define LOAD_HIGH(index) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[index]) + 4)
#define IF_EQUAL(value, then_skip, else_skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then_skip, else_skip)
#define FAIL(errnum) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (errnum))
#define PRETEND FAIL(0)
#define PASS UINT8_MAX /* As a jump: past the end of its table. */

/* clang-format off */
/* A core limit of 0 would let a crash run the host's core_pattern pipe, and su, sudo and gpg insist on setting it. */
static const struct sock_filter on_setrlimit[] = { LOAD_LOW(0), IF_EQUAL(RLIMIT_CORE, 0, PASS), PRETEND };
static const struct sock_filter on_prlimit[] = {
    LOAD_LOW(1), IF_EQUAL(RLIMIT_CORE, 0, PASS),
    LOAD_LOW(2), IF_EQUAL(0, 0, 2), LOAD_HIGH(2), IF_EQUAL(0, PASS, 0), /* It only asks. */
    LOAD_LOW(3), IF_EQUAL(0, 0, 3), LOAD_HIGH(3), IF_EQUAL(0, 0, 1), PRETEND,
    FAIL(EPERM), /* We cannot give it the old limit. */
};

/* A volume is the pool's btrfs with no overlay in between. There anyone could make a subvolume, which has no quota, or
 * turn on a feature for the whole pool. Cloning a file shares btrfs's numbers, and stays. */
static const struct sock_filter on_ioctl[] = {
    LOAD_LOW(1), IF_EQUAL(TIOCSETD, 0, 1), FAIL(EPERM),
    IF_EQUAL(FICLONE, PASS, 0), IF_EQUAL(FICLONERANGE, PASS, 0), IF_EQUAL(FS_IOC_ENABLE_VERITY, 2, 0),
    BPF_STMT(BPF_ALU | BPF_AND | BPF_K, _IOC_TYPEMASK << _IOC_TYPESHIFT),
    IF_EQUAL(BTRFS_IOCTL_MAGIC << _IOC_TYPESHIFT, 0, PASS),
    FAIL(ENOTTY),
};

/* Asking for a rare protocol loads its module on the host, as asking for a line discipline does above. */
static const struct sock_filter on_socket[] = {
    LOAD_LOW(0), IF_EQUAL(AF_INET, 1, 0), IF_EQUAL(AF_INET6, 0, PASS),
    LOAD_LOW(1), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xf), /* The type, without its flags. */
    IF_EQUAL(SOCK_RAW, 0, 1), FAIL(EPERM),
    IF_EQUAL(SOCK_STREAM, 0, 3),
    LOAD_LOW(2), IF_EQUAL(0, PASS, 0), IF_EQUAL(IPPROTO_TCP, PASS, 6),
    IF_EQUAL(SOCK_DGRAM, 0, 5),
    LOAD_LOW(2), IF_EQUAL(0, PASS, 0), IF_EQUAL(IPPROTO_UDP, PASS, 0),
    IF_EQUAL(IPPROTO_ICMP, PASS, 0), IF_EQUAL(IPPROTO_ICMPV6, PASS, 0),
    FAIL(EPROTONOSUPPORT),
};
/* clang-format on */

static void add_table(struct buf *program, uint32_t call, const struct sock_filter *table, size_t count) {
    const struct sock_filter guard[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                         IF_EQUAL(call, 0, (uint8_t)count) };
    buf_append(program, slice_of(guard, sizeof guard));
    for (size_t i = 0; i < count; i++) {
        struct sock_filter step = table[i];
        if (step.jt == PASS) step.jt = (uint8_t)(count - 1 - i);
        if (step.jf == PASS) step.jf = (uint8_t)(count - 1 - i);
        buf_append(program, slice_of(&step, sizeof step));
    }
}

/* No table allows anything, so a call of another ABI with the same number gains nothing by meeting one. */
void exceptions_compile(struct buf *program) {
    add_table(program, SYS_setrlimit, on_setrlimit, COUNT_OF(on_setrlimit));
    add_table(program, SYS_prlimit64, on_prlimit, COUNT_OF(on_prlimit));
    add_table(program, SYS_ioctl, on_ioctl, COUNT_OF(on_ioctl));
    add_table(program, SYS_socket, on_socket, COUNT_OF(on_socket));
}
