"""Single files and directories in a real workspace: read, write, list, move and remove."""

import os
import random
import threading

import pytest
from bothy import Resources, errors
from harness import eventually

MIB = 1 << 20
ODD = os.fsdecode(b"caf\xe9 \xee\xbf\xa9*\n")


def sh(ws, script, user="user"):
    return ws.run(script, user=user, check=True).stdout


def refused(error, words):
    return pytest.raises(error, match=words)


def test_ranges_of_a_file(ws):
    content = random.Random(1).randbytes(MIB + 7)
    info = ws.files.write_bytes(f"new/{ODD}", content)
    assert (info.path, info.name, info.size_bytes, info.mode) == (f"/workspace/new/{ODD}", ODD, len(content), 0o644)
    assert sh(ws, "find new ! -user user") == ""
    for offset, length in [(0, 0), (1, 3), (MIB // 4 - 1, MIB // 2), (MIB, 100), (len(content), 1),
                           (2**64 - 1, 2**64 - 1)]:
        found = ws.files.read_bytes(info.path, offset_bytes=offset, length_bytes=length or None)
        assert found == content[offset:][:length or None]
    assert ws.files.read_text("/proc/sys/kernel/ostype") == "Linux\n"
    ws.files.write_bytes("empty", b"")
    assert ws.files.read_bytes("empty") == b""


def test_write_is_whole_or_not_at_all(ws):
    ws.files.write_text("f", "old")

    def content():
        yield from [bytes(MIB)] * 24  # More than the buffers on the way can hold.
        assert sh(ws, "cat f") == "old"
        raise KeyError("the source broke")

    with pytest.raises(KeyError):
        ws.files.write_bytes("f", content())
    eventually(lambda: ws.run("grep -qsx bothy-files /proc/[0-9]*/comm").exit_code != 0, "the call to end")
    assert sh(ws, "ls -A; cat f") == "f\nold"


def test_writers_at_once_never_mix(ws):
    versions = [bytes([n]) * (MIB // 2) for n in range(4)]
    ws.files.write_bytes("f", versions[0])
    writers = [threading.Thread(target=ws.files.write_bytes, args=("f", version)) for version in versions * 2]
    for writer in writers:
        writer.start()
    for writer in writers:
        assert ws.files.read_bytes("f") in versions
        writer.join()
    assert ws.files.listdir(".") == ["f"]


def test_rewriting_keeps_mode_owner_and_link(ws):
    sh(ws, "mkdir d; echo old >d/tool; chmod 750 d/tool; ln -s d/tool link; ln -s made/later dangling; ln -s loop loop")
    ws.files.write_text("link", "new", user="root")
    assert sh(ws, "readlink link; stat -c '%U %a' d/tool; cat d/tool") == "d/tool\nuser 750\nnew"
    assert ws.files.write_text("dangling", "x", mode=0o666).mode == 0o666
    assert sh(ws, "stat -c %a made/later") == "666\n"
    with refused(errors.FailedPrecondition, "/workspace/loop: Too many levels"):
        ws.files.write_text("loop", "x")

    sh(ws, "echo >theirs; chmod 4777 theirs", user="root")
    info = ws.files.write_text("theirs", "x")
    assert (info.owner, info.mode) == ("user", 0o777)


def test_append_and_exclusive(ws):
    ws.files.write_text("log", "a", append=True)
    assert ws.files.write_text("log", "b", append=True).size_bytes == 2
    sh(ws, "ln -s nowhere link")
    for path in ("log", "link"):
        with refused(errors.FileExists, f"/workspace/{path}: File exists"):
            ws.files.write_text(path, "x", exclusive=True)
    ws.files.write_text("lock", "x", exclusive=True)
    assert sh(ws, "cat log lock") == "abx"


def test_errors_name_the_path_and_the_cause(ws):
    sh(ws, "mkdir d; touch f d/f locked; chmod 444 locked")
    files = ws.files
    for call, error, words in [
        (lambda: files.read_bytes("absent"), errors.FileNotFound, "read /workspace/absent: No such file"),
        (lambda: files.read_bytes("d"), errors.IsADirectory, "/workspace/d: Is a directory"),
        (lambda: files.read_bytes("/etc/shadow"), errors.FileAccessDenied, "/etc/shadow: Permission denied"),
        (lambda: files.read_bytes("f", user="ghost"), errors.UserNotFound, "ghost"),
        (lambda: files.read_bytes("n" * 256), errors.InvalidArgument, "File name too long"),
        (lambda: files.read_bytes("/proc/1/environ", user="root"), errors.FileAccessDenied, "/proc/1/environ"),
        (lambda: files.write_text("/etc/new", ""), errors.FileAccessDenied, "write /etc/new: Permission denied"),
        (lambda: files.write_text("locked", ""), errors.FileAccessDenied, "/workspace/locked"),
        (lambda: files.write_text("d", ""), errors.IsADirectory, "/workspace/d"),
        (lambda: files.write_text("new/", ""), errors.IsADirectory, "/workspace/new"),
        (lambda: files.write_text("f/g", ""), errors.NotADirectory, "/workspace/f/g"),
        (lambda: files.write_text("g", "", mode=0o10000), errors.InvalidArgument, "`mode`"),
        (lambda: files.stat("f/"), errors.NotADirectory, "/workspace/f"),
        (lambda: files.listdir("f"), errors.NotADirectory, "list /workspace/f"),
        (lambda: files.listdir("/root"), errors.FileAccessDenied, "list /root"),
        (lambda: files.makedirs("f", exist_ok=True), errors.FileExists, "/workspace/f"),
        (lambda: files.remove("d"), errors.DirectoryNotEmpty, "remove /workspace/d"),
        (lambda: files.remove("absent"), errors.FileNotFound, "/workspace/absent"),
        (lambda: files.remove(".", recursive=True), errors.InvalidArgument, "ends in a name"),
        (lambda: files.remove("/", recursive=True, user="root"), errors.InvalidArgument, "ends in a name"),
        (lambda: files.remove("/workspace", recursive=True), errors.FileAccessDenied, "remove /workspace:"),
        (lambda: files.remove("/dev/shm", recursive=True, user="root"), errors.FailedPrecondition, "mounted there"),
        (lambda: files.move("absent", "g"), errors.FileNotFound, "move /workspace/absent:"),
        (lambda: files.move("f", "absent/g"), errors.FileNotFound, "into /workspace/absent:"),
        (lambda: files.move("f", "d"), errors.IsADirectory, "move /workspace/f to /workspace/d:"),
        (lambda: files.move("f", "new/"), errors.IsADirectory, "the new name itself"),
        (lambda: files.move("f", "d/f", exclusive=True), errors.FileExists, "/workspace/d/f"),
        (lambda: files.move("d", "d/e"), errors.InvalidArgument, "into itself"),
    ]:
        with refused(error, words):
            call()
    assert sh(ws, "find * | sort").split() == ["d", "d/f", "f", "locked"]


def test_pipe_or_device_is_refused_and_hangs_nothing(ws, tmp_path):
    sh(ws, "mkfifo pipe")
    (tmp_path / "f").write_text("x")
    for path in ("pipe", "/dev/zero"):
        assert ws.files.stat(path).type == "other"
        for call in (ws.files.read_bytes, lambda path: ws.files.write_text(path, "x"),
                     lambda path: ws.files.write_text(path, "x", append=True),
                     lambda path: list(ws.files.search("x", path=path)), lambda path: list(ws.files.download_tar(path)),
                     lambda path: ws.files.upload(tmp_path / "f", path)):
            with refused(errors.FailedPrecondition, "socket, pipe or device"):
                call(path)
    with refused(errors.NotADirectory, "pipe"):
        ws.files.listdir("pipe")
    sh(ws, "rm /etc/group; mkfifo /etc/group", user="root")
    assert ws.files.stat("pipe").group == ""


def test_stat_tells_a_link_from_what_it_points_to(ws):
    sh(ws, "mkdir -p a/b; echo 123 >a/f; touch -d @1000000000.5 a/f; ln -s a/f link; ln -s a/b door; chown 77 a",
       "root")
    link, file = ws.files.lstat("link"), ws.files.stat("link")
    assert (link.type, link.link_target, link.owner, link.group) == ("symlink", "a/f", "root", "root")
    assert (file.type, file.size_bytes, file.modify_time.timestamp()) == ("regular", 4, 1000000000.5)
    above = ws.files.stat("./door//..")
    assert (above.path, above.uid, above.owner) == ("/workspace/a", 77, "")


def test_pages_of_a_directory_come_in_the_order_of_bytes(ws):
    sh(ws, r"""mkdir d; cd d; seq 2500 | xargs touch; touch "$(printf '\377')" "$(printf '\360\237\230\200')" .dot Z""")
    expected = sorted([b"%d" % n for n in range(1, 2501)] + [b"\xff", "😀".encode(), b".dot", b"Z"])
    assert [os.fsencode(name) for name in ws.files.listdir("d")] == expected
    listed = []
    for info in ws.files.scandir("d", page_size=700):
        if not listed:
            sh(ws, "cd d; rm 1 10 100")  # What has been listed may go without the rest being shifted.
        listed.append(os.fsencode(info.name))
    assert listed == expected


def test_page_of_long_links_is_cut_short_and_goes_on(ws):
    sh(ws, r"""python3 -c 'import os; [os.symlink(b"\xff" * 4000, str(n)) for n in range(120)]'""")
    assert [len(info.link_target) for info in ws.files.scandir(".", page_size=1000)] == [4000] * 120


def test_directories_are_made_with_their_parents(ws):
    ws.files.makedirs("a/b/c", mode=0o1777)
    ws.files.makedirs("a/b/c", mode=0o700, exist_ok=True)
    assert sh(ws, "stat -c '%U %a' a a/b/c") == "user 755\nuser 1777\n"


DESCRIBE = ("find . -printf '%p %y %m %U %G %T@ %l\\n' | sort; "
            "find . -type f -printf '%p %n\\n' -exec md5sum {} + | sort")


def test_move_to_another_mount_keeps_all_of_a_tree(ws):
    sh(ws, "mkdir -p t/locked; cd t; seq 99999 >locked/f; ln locked/f twin; ln -s /etc link; mkfifo pipe; "
           "truncate -s 300M holes; chmod 4711 twin; chmod 555 locked; mkdir /dev/shm/empty /dev/shm/full; "
           "touch /dev/shm/full/f")
    describe = DESCRIBE.replace("-exec", "! -name holes -exec")
    before = sh(ws, f"cd t; {describe}")
    for destination, options, error in [("full", {}, errors.DirectoryNotEmpty), ("full/f", {}, errors.NotADirectory),
                                        ("empty", {"exclusive": True}, errors.FileExists)]:
        with refused(error, f"/workspace/t to /dev/shm/{destination}"):
            ws.files.move("t", f"/dev/shm/{destination}", **options)
    assert ws.files.move("t", "/dev/shm/empty").path == "/dev/shm/empty"
    assert sh(ws, f"ls -A; cd /dev/shm/empty; {describe}") == before
    ws.files.move("/dev/shm/empty/twin", "f")
    assert sh(ws, "wc -l <f; test ! -e /dev/shm/empty/twin") == "99999\n"


def test_move_that_cannot_finish_changes_nothing(new_workspace):
    ws = new_workspace(resources=Resources(shm_bytes=MIB))
    sh(ws, "mkdir -p large/d shared; head -c 2M /dev/zero >large/d/f; "
           "sudo mkdir shared/roots; sudo touch shared/roots/f")
    before = sh(ws, DESCRIBE)
    with refused(errors.ShmFull, "/dev/shm"):
        ws.files.move("large", "/dev/shm/large")
    with refused(errors.FileAccessDenied, "/workspace/shared/roots"):
        ws.files.move("shared", "/dev/shm/shared")
    assert sh(ws, f"ls -A /dev/shm; {DESCRIBE}") == before


def test_directory_of_the_image_moves_and_stays_moved(ws):
    sh(ws, "echo mine >/etc/apt/new; chown 77:78 /etc/apt/new; "
           "python3 -c 'import os; os.setxattr(\"/etc/apt/new\", \"user.k\", b\"v\")'", "root")
    before = sh(ws, f"cd /etc/apt; {DESCRIBE}", "root")
    ws.files.move("/etc/apt", "/etc/moved", user="root")
    ws.stop()
    assert sh(ws, f"test ! -e /etc/apt && cd /etc/moved && {DESCRIBE}", "root") == before
    assert sh(ws, "python3 -c 'import os; print(os.getxattr(\"/etc/moved/new\", \"user.k\"))'") == "b'v'\n"


def test_remove_follows_no_link_and_goes_on_past_what_it_may_not(ws):
    sh(ws, "mkdir -p kept t/locked t/a t/z; touch kept/f t/locked/f t/a/f t/z/f; ln -s ../kept t/door; "
           "ln -s kept link; chmod 500 t/locked; sudo mkdir t/roots; sudo touch t/roots/f")
    ws.files.remove("link/", recursive=True)
    with refused(errors.FileAccessDenied, "remove /workspace/t/roots/f: Permission denied"):
        ws.files.remove("t", recursive=True)
    assert sh(ws, "find * | sort").split() == ["kept", "kept/f", "t", "t/roots", "t/roots/f"]
    ws.files.remove("t", recursive=True, user="root")
    for path in ("t", "t/deeper", "kept/f/beneath"):
        ws.files.remove(path, missing_ok=True)
    assert ws.files.listdir(".") == ["kept"]
