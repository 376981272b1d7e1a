"""Scripts that fill a workspace with every odd kind of file, and that list all there is to know of them."""

import struct


def acl(uid):
    """The attribute's value that also lets that user read."""
    rules = [(1, 7, -1), (2, 4, uid), (4, 5, -1), (0x10, 5, -1), (0x20, 5, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)


FURNISH = rf"""
import os, shutil, socket, struct
def write(name, data=b"text"):
    with open(name, "wb") as file: file.write(data)
for name in [b"plain", b"raw\xff\xfe", "caf\u00e9", "cafe\u0301", "\u212a", b"\xed\xa0\xbd\xed\xb8\x80", "new\nline",
             "n" * 255, ".wh.plain", ".wh..wh..opq", ".wh..wh..name.wh.plain", "setuid", "capable", "secret"]:
    write(name, os.fsencode(name))
write("empty", b""); write("random", os.urandom(700_001))
os.chown("setuid", 65535, 4242); os.chmod("setuid", 0o6755); os.chmod("secret", 0)
os.makedirs(".wh.folder/" + "deep/" * 100); os.mkdir("sticky"); os.chmod("sticky", 0o3777); os.mkfifo("pipe", 0o640)
for name, target in [("dangling", "/no/where"), ("climbing", "../../../etc"), ("far", "x/" * 2000),
                     ("to-raw", b"\xff"), ("to-decomposed", "cafe\u0301")]:
    os.symlink(target, name)
os.lchown("dangling", 12, 13)
for name, target in [("sticky/second", "plain"), ("third", "plain"), ("z-raw", b"raw\xff\xfe"), ("z-link", "dangling"),
                     ("z-escaped", ".wh.plain")]:
    os.link(target, name, follow_symlinks=False)
for name, places in [("sparse", [0, 1 << 30, (1 << 36) - 4]), ("sparse-\u00e9", [1 << 20]), (b"sparse\xff", [8192]),
                     ("hollow", [])]:
    with open(name, "wb") as file:
        file.truncate(1 << 36)
        for place in places: file.seek(place); file.write(b"data")
for name, value in [("user.plain", b"1"), ("user.empty", b""), ("user.a b=%41\u00e9", bytes(range(256)))]:
    os.setxattr("plain", name, value)
os.setxattr("capable", "security.capability", struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0))
os.mkdir("shared"); write("shared/before"); os.setxattr("shared", "system.posix_acl_default", {acl(1234)})
write("shared/after"); os.setxattr("random", "system.posix_acl_access", {acl(99)})
for name, time_ns in [("plain", 1234567890_123456789), ("empty", -86400 * 10**9), ("shared", 10**19), ("dangling", 5)]:
    os.utime(name, ns=(time_ns, time_ns), follow_symlinks=False)
os.remove("/etc/debian_version"); shutil.rmtree("/etc/profile.d"); write("/etc/shells")
shutil.rmtree("/etc/skel"); os.mkdir("/etc/skel"); write("/etc/skel/only"); os.chmod("/", 0o751)
"""

# All that a process can learn of the files, but for their holes' bytes.
SURVEY = r"""
import hashlib, os, stat
first_names = {}
def stretches(path):
    with open(path, "rb", buffering=0) as file:
        end = 0
        while True:
            try: start = file.seek(end, os.SEEK_DATA)
            except OSError: return
            end = file.seek(start, os.SEEK_HOLE)
            yield start, hashlib.sha256(os.pread(file.fileno(), end - start, start)).hexdigest()
def survey(path):
    s = os.lstat(path)
    facts = [path, oct(s.st_mode), s.st_uid, s.st_gid, s.st_mtime_ns]
    facts += sorted((name, os.getxattr(path, name)) for name in os.listxattr(path, follow_symlinks=False))
    if not stat.S_ISDIR(s.st_mode): facts += [s.st_size, s.st_nlink, first_names.setdefault((s.st_dev, s.st_ino), path)]
    if stat.S_ISLNK(s.st_mode): facts.append(os.readlink(path))
    if stat.S_ISREG(s.st_mode): facts += stretches(path)
    print(ascii(facts))
    for name in sorted(os.listdir(path)) if stat.S_ISDIR(s.st_mode) else []:
        if name not in (b"hosts", b"hostname", b"resolv.conf", b"bothy-gateway.crt", b"ssl"): survey(path + b"/" + name)
survey(b"/workspace"); survey(b"/etc"); print(oct(os.stat("/").st_mode))
"""


def survey(ws):
    """Without /etc's own line, since each start changes its time."""
    lines = ws.run(["python3", "-c", SURVEY], user="root", check=True).stdout.splitlines()
    return [line for line in lines if not line.startswith("[b'/etc',")]
