"""Trees as tar, made and read by GNU tar and by Python."""

import gzip
import io
import lzma
import os
import random
import tarfile

import pytest
from bothy import errors
from harness import run

MIB = 1 << 20
LONG = "long-" * 40


def describe(root, precision_ns=1):
    def entry(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return status.st_mode, status.st_mtime_ns // precision_ns, content, path.is_file() and status.st_nlink

    return {str(path.relative_to(root)): entry(path) for path in [root, *root.rglob("*")]}


@pytest.fixture
def tree(tmp_path):
    tree = tmp_path / "tree"
    for name in ("empty", f"locked/{LONG}"):
        (tree / name).mkdir(parents=True)
    # Latin-1, then the same letter composed and decomposed, which must stay two names.
    for name in ("caf\udce9 *\n", "\u00e9", "e\u0301", "\uefa9", f"locked/{LONG}/{LONG}"):
        (tree / name).write_text(ascii(name))
    (tree / "large").write_bytes(random.Random(1).randbytes(MIB + 1))
    (tree / "large").chmod(0o751)
    with open(tree / "holes", "wb") as file:
        file.seek(MIB)
        file.write(b"middle")
        file.truncate(3 * MIB)
    (tree / "link").symlink_to(f"/{LONG}/\udcff")
    os.link(tree / f"locked/{LONG}/{LONG}", tree / "twin")
    (tree / "locked").chmod(0o555)
    return tree


def archive_of(*members, end=True):
    """Each member is (name, type, content or link target)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, kind, body in members:
            info = tarfile.TarInfo(name)
            info.type = kind
            info.size, info.linkname = (len(body), "") if kind == tarfile.REGTYPE else (0, body)
            tar.addfile(info, io.BytesIO(body.encode()))
        if not end:
            return out.getvalue()
    return out.getvalue()


def test_archives_of_gnu_tar_and_python_unpack_exactly(ws, tree, tmp_path):
    by_python = io.BytesIO()
    with tarfile.open(fileobj=by_python, mode="w:gz") as tar:
        tar.add(tree, ".")
    children_first = run("find", ".", "-depth", "-print0", cwd=tree, text=False).stdout

    def gnu(*options, **more):
        return run("tar", "-c", "--owner=77", "-C", tree, *options, text=False, **more).stdout

    archives = [(gnu("--format=gnu", "--sparse", "."), 10**9), (gnu("--format=posix", "--sparse", "-z", "."), 1),
                (gnu("--null", "--no-recursion", "-T", "-", input=children_first), 10**9),
                (by_python.getvalue(), 10**9)]
    for number, (archive, precision_ns) in enumerate(archives):
        made = ws.files.upload_tar([archive[:1], archive[1:700], archive[700:]], f"in/{number}")
        assert made.file_count == len(describe(tree))
        ws.files.download(f"in/{number}", tmp_path / str(number))
        assert describe(tmp_path / str(number), precision_ns) == describe(tree, precision_ns)
    assert ws.run("find in/[01]/holes -printf '%k\\n'").stdout == "4\n4\n"
    assert ws.run("find in ! -user user").stdout == ""


@pytest.mark.parametrize("gzipped", [False, True])
def test_download_is_read_by_gnu_tar_and_python(ws, tree, tmp_path, gzipped):
    ws.files.upload(tree, "tree")
    ws.run("mkfifo tree/pipe; touch -r tree/empty tree", check=True)
    os.utime(tree, ns=(0, (tree / "empty").stat().st_mtime_ns))
    archive = b"".join(ws.files.download_tar("tree", gzip=gzipped))
    (tmp_path / "gnu").mkdir()
    assert run("tar", "-xz" if gzipped else "-x", "-C", tmp_path / "gnu", input=archive, text=False).stderr == b""
    assert describe(tmp_path / "gnu/tree", 10**9) == describe(tree, 10**9)
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz" if gzipped else "r:") as tar:
        assert {os.path.relpath(name, "tree") for name in tar.getnames()} == set(describe(tree))
        assert {(member.uid, member.uname, member.gname) for member in tar} == {(1000, "user", "user")}
        assert tar.extractfile("tree/large").read() == (tree / "large").read_bytes()


def test_top_of_a_download_is_the_last_component(ws):
    ws.run("mkdir -p a/b; touch a/b/f; chmod 0 a/b/f", check=True)
    for path, names in [("a/b/", ["b", "b/f"]), ("a/b/.", [".", "./f"]), ("a/b/f", ["f"])]:
        with tarfile.open(fileobj=io.BytesIO(b"".join(ws.files.download_tar(path, user="root")))) as tar:
            assert tar.getnames() == names and tar.getmembers()[-1].mode == 0
    with pytest.raises(errors.FileAccessDenied, match="/workspace/a/b/f"):
        list(ws.files.download_tar("a"))


def test_nothing_lands_outside_the_directory(ws):
    file, soft, hard = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
    ws.run("mkdir out in; echo kept >out/f; ln -s ../out in/door; ln -s ../out/f in/trap", check=True)
    for error, members in [
        (errors.BadArchive, [("../out/f", file, "x")]),
        (errors.BadArchive, [("a/../../out/new", file, "x")]),
        (errors.BadArchive, [("h", hard, "../out/f")]),
        (errors.BadArchive, [("h", hard, "/workspace/out/f")]),
        (errors.BadArchive, [("h", hard, "door/f")]),
        (errors.BadArchive, [(".", soft, "out")]),
        (errors.FailedPrecondition, [("door/f", file, "x")]),
        (errors.FailedPrecondition, [("door", tarfile.DIRTYPE, "")]),
        (errors.FailedPrecondition, [("l", soft, "/workspace/out"), ("l/new", file, "x")]),
    ]:
        with pytest.raises(error, match="refusing|must end in a name"):
            ws.files.upload_tar(archive_of(*members), "in")
    made = ws.files.upload_tar(archive_of(("/workspace/out/f", file, "absolute"), ("trap", file, " replaced"),
                                          ("pipe", tarfile.FIFOTYPE, ""), ("disk", tarfile.BLKTYPE, "")), "in")
    assert made.file_count == 2
    assert ws.run("cat in/workspace/out/f in/trap").stdout == "absolute replaced"
    assert ws.run("ls -A out; cat out/f; stat -c %h out/f; find in -type p -o -type b").stdout == "f\nkept\n1\n"


def test_damaged_archive_is_an_error_and_leaves_no_part_of_a_file(ws):
    member = ("f", tarfile.REGTYPE, "x" * 2000)
    whole = archive_of(member)
    wrong_sum = bytearray(gzip.compress(whole))
    wrong_sum[-6] ^= 1
    for number, (archive, words, left) in enumerate([
        (b"", "no bytes", ""), (b"not an archive" * 100, "as tar", ""), (lzma.compress(whole), "is xz", ""),
        (whole[:1500], "as tar", ""), (archive_of(member, end=False), "cut short", "f"),
        (archive_of(member, end=False) + b"junk" * 500, "as tar", "f"),
        (gzip.compress(whole)[:-4], "cut short", "f"), (bytes(wrong_sum), "incorrect data check", ""),
    ]):
        with pytest.raises(errors.BadArchive, match=words):
            ws.files.upload_tar(archive, str(number))
        assert ws.run(f"ls -A {number}").stdout.strip() == left
    two_members_and_padding = gzip.compress(whole[:700]) + gzip.compress(whole[700:]) + bytes(99)
    assert ws.files.upload_tar(two_members_and_padding, "a").content_bytes == 2000
    assert ws.files.upload_tar(archive_of(), "b").file_count == 0
    assert ws.files.listdir("b") == []
