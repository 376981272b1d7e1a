"""Tries system calls inside a container and outside it, and gives each one's errno.

A probe is a Perl expression that is true on success. Perl is in the image and on every Debian or Ubuntu host, passes
strings to the kernel as pointers, and starts quickly under emulation.
"""

import ctypes
import errno
import json
import tempfile

from harness import run

SECCOMP = ctypes.CDLL("libseccomp.so.2")

# Each probe has a process of its own, so that none changes what the next finds.
PROGRAM = r"""
sub call { my ($number, @arguments) = @_; syscall($number, @arguments) >= 0 }
for my $probe (@ARGV) {
    my $pid = fork // die "fork: $!";
    if (!$pid) { my $ok = eval $probe; my $status = $@ ? 255 : $ok ? 0 : 0 + $! || 255; warn $@ if $@; exit $status }
    waitpid $pid, 0;
    print $? & 127 ? 255 : $? >> 8, "\n";
}
"""


def call(name, *arguments):
    """The probe that makes one system call with numbers, strings and bytes."""
    number = SECCOMP.seccomp_syscall_resolve_name(name.encode())
    assert number >= 0, f"this machine has no system call {name}"
    words = [f"pack('H*', '{each.hex()}')" if isinstance(each, bytes) else json.dumps(each) for each in arguments]
    return f"call({', '.join([str(number), *words])})"


def outcomes(probes, result):
    names = {0: "ok", **errno.errorcode, 255: f"a broken probe: {result.stderr}"}
    return {probe: names[int(status)] for probe, status in zip(probes, result.stdout.split(), strict=True)}


def inside(container, probes, user="root"):
    """Maps each probe to "ok" or the name of its errno."""
    return outcomes(probes, container.run("perl", "-e", PROGRAM, *probes, user=user))


def outside(probes):
    """As the host's root, but with mounts, a host name and a working directory that go when it ends."""
    with tempfile.TemporaryDirectory() as scratch:
        return outcomes(probes, run("unshare", "--mount", "--uts", "perl", "-e", PROGRAM, *probes, cwd=scratch))
