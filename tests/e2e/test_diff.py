"""SnapshotService/Diff, on what a real overlay wrote."""

import os

import bothy
import pytest
from archives import python
from harness import run


def sh(workspace, script):
    return workspace.run(script, user="root", check=True).stdout


def changes(workspace, *snapshots, **options):
    return [(change.type, change.path) for change in workspace.snapshots.diff(*snapshots or ["base"], **options)]


def by_path(workspace, **options):
    return {change.path: change for change in workspace.snapshots.diff("base", **options)}


def test_changes_come_parents_first_in_the_order_of_bytes(ws):
    sh(ws, "mkdir -p gone/deep kept; echo 1 | tee gone/deep/file kept/same kept/edited kept/removed")
    ws.snapshots.create("base")
    assert changes(ws) == []
    sh(ws, "rm -r gone kept/removed; echo 2 > kept/edited; mkdir a; touch a/z a.b B é")
    expected = [("added", "B"), ("added", "a"), ("added", "a/z"), ("added", "a.b"), ("deleted", "gone"),
                ("deleted", "gone/deep"), ("deleted", "gone/deep/file"), ("modified", "kept/edited"),
                ("deleted", "kept/removed"), ("added", "é")]
    assert changes(ws) == [(kind, f"/workspace/{path}") for kind, path in expected]

    later = ws.snapshots.create("later")
    sh(ws, "touch after-both")
    opposite = {"added": "deleted", "deleted": "added", "modified": "modified"}
    assert changes(ws, later.id, "base") == [(opposite[kind], f"/workspace/{path}") for kind, path in expected]
    assert changes(ws, "later", "later") == []
    assert [snapshot.name for snapshot in ws.snapshots.list()] == ["base", "later"]


def test_what_counts_as_modified(ws):
    sh(ws, """echo same | tee touched rewritten mode owner type; ln -s one link; mkdir folder; touch folder/inner
              head -c 300000 /dev/urandom | tee disguised > large; truncate -s 1T hollow punctured""")
    ws.snapshots.create("base")
    sh(ws, """touch -d 2001-01-01 touched; echo same > rewritten; cp --reflink=never large new; mv new large
              chmod 4750 mode; chown 7:8 owner; rm type; mkdir type; ln -sfn two link; rm -r folder; mkfifo folder
              touch -r disguised /dev/shm/time; printf 12345678 | dd of=disguised bs=1 seek=200000 conv=notrunc
              touch -r /dev/shm/time disguised; printf x | dd of=punctured bs=1 seek=500G conv=notrunc
              dd if=/dev/zero of=hollow bs=4k count=1 seek=1000 conv=notrunc; chmod 751 /""")
    found = by_path(ws)
    assert {path.removeprefix("/workspace/"): change.type for path, change in found.items()} == {
        "folder/inner": "deleted",
        **dict.fromkeys(["/", "disguised", "folder", "link", "mode", "owner", "punctured", "type"], "modified")}
    mode, owner, link, kind = (found[f"/workspace/{name}"] for name in ("mode", "owner", "link", "type"))
    assert (mode.before.mode, mode.after.mode, mode.after.size_bytes) == (0o644, 0o4750, 5)
    assert (owner.before.uid, owner.before.gid, owner.after.uid, owner.after.gid) == (0, 0, 7, 8)
    assert (link.before.link_target, link.after.link_target, link.after.type) == ("one", "two", "symlink")
    assert (kind.before.type, kind.after.type) == ("regular", "directory")
    assert found["/workspace/folder"].after.type == "other" and found["/workspace/folder/inner"].after is None
    assert not any(change.patch or change.no_patch_reason for change in found.values())


def test_changes_to_the_image_are_told_against_the_image(ws):
    skeleton, moved = (sh(ws, f"find {top} | LC_ALL=C sort").split() for top in ("/etc/skel", "/etc/profile.d"))
    ws.snapshots.create("base")
    sh(ws, """touch /etc/passwd; chmod 600 /etc/shells; rm /etc/debian_version; echo '# more' >> /etc/profile
              echo '127.0.0.2 two' >> /etc/hosts; touch /etc/hostname
              cp -a /etc/skel/.profile /dev/shm; rm -r /etc/skel; mkdir /etc/skel; cp -a /dev/shm/.profile /etc/skel
              mv /etc/profile.d /etc/renamed""")
    expected = {
        **{path: "deleted" for path in ["/etc/debian_version", *skeleton[1:], *moved] if "/.profile" not in path},
        **{path.replace("profile.d", "renamed"): "added" for path in moved},
        **dict.fromkeys(["/etc/shells", "/etc/profile", "/etc/hosts"], "modified")}
    found = by_path(ws, text=True)
    assert {path: change.type for path, change in found.items()} == expected
    assert found["/etc/hosts"].patch.endswith(f" 127.0.1.1\t{ws.name}\n+127.0.0.2 two\n".encode())
    assert found["/etc/profile"].patch.endswith(b"\n+# more\n") and not found["/etc/shells"].patch

    # The same deletions on both sides are no change, and going back brings the image's files back.
    ws.snapshots.create("later")
    assert changes(ws, "later") == []
    assert ("added", skeleton[1]) in changes(ws, "later", "base")


def test_paths_narrow_a_diff(ws):
    ws.snapshots.create("base")
    sh(ws, "mkdir -p src/lib src2; touch src/main src/lib/one src2/two /etc/new; ln -s /etc link")
    inside = ["/workspace/src/lib", "/workspace/src/lib/one"]
    for paths, expected in [(["src/lib/"], inside), (["src/lib/one", "./src//lib"], inside), (["sr", "link/new"], []),
                            (["src2/two", "../etc"], ["/etc/new", "/workspace/src2/two"])]:
        assert [path for _, path in changes(ws, paths=paths)] == expected, paths
    assert changes(ws, paths=["/"]) == changes(ws, paths=["/../.."]) == changes(ws)
    for path, words in [("", "is empty"), ("x" * 5000, "4095 bytes")]:
        with pytest.raises(bothy.errors.InvalidArgument, match=words):
            changes(ws, paths=[path])


LINES = b"".join(b"line %d\n" % number for number in range(200))
# Before and after. None is no file.
TEXTS = {
    b"edited": (LINES, LINES.replace(b"line 7\n", b"").replace(b"line 150", b"other") + b"end\n"),
    b"new/folder/file": (None, b"text\n"),
    b"removed": (LINES, None),
    b"new-empty": (None, b""),
    b"removed-empty": (b"", None),
    b"emptied": (b"text\n", b""),
    b"filled": (b"", b"text\n"),
    b"loses-newline": (b"a\nb\n", b"a\nb"),
    b"gains-newline": (b"a\nb", b"a\nb\n"),
    b"never-has-newline": (b"a\nb", b"A\nb"),
    b"crlf": (b"a\r\nb\r\n", b"a\r\nc\r\nd\n"),
    b"latin1": (b"caf\xe9\n", b"th\xe9\n"),
    b"looks-like-a-patch": (b"-- a/x\n", b"++ b/x\n@@ -1 +1 @@\n\\ No newline at end of file\ndiff --git a/x b/x\n"),
    b"with space ": (b"1\n", b"2\n"),
    b"empty with space": (None, b""),
    b'tab\tnewline\n"quote"\\': (b"1\n", b"2\n"),
    "café".encode(): (b"1\n", b"2\n"),
    b"raw\xff\xfe": (None, b"2\n"),
}


def read_tree(root):
    return {path.relative_to(root): (path.lstat().st_mode, path.read_bytes())
            for path in root.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("tool", [["patch", "-p1", "--batch", "--forward", "--fuzz=0"], ["git", "apply"]], ids=" ".join)
def test_patches_turn_the_old_tree_into_the_new(ws, tmp_path, tool):
    def write(side):
        python(ws, f"""import os
for name, sides in {TEXTS!r}.items():
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    if sides[{side}] is not None: open(name, "wb").write(sides[{side}])
    elif os.path.exists(name): os.remove(name)
if {side} == 0: os.removedirs("new/folder")""")

    def fetch(name):
        (tmp_path / name).mkdir()
        tar = ws.run(["tar", "-cC", "/", "workspace"], user="root", check=True).stdout_data
        run("tar", "-xC", tmp_path / name, input=tar, text=False)
        return tmp_path / name

    write(0)
    sh(ws, "ln -s edited was-link; echo 1 > script")
    ws.snapshots.create("base")
    old = fetch("old")
    write(1)
    sh(ws, "rm was-link; echo now a file > was-link; echo 2 | tee script > program; chmod 755 script program")
    found = by_path(ws, text=True)
    assert {os.fsencode(path) for path, change in found.items() if change.patch} == {
        b"/workspace/" + name for name in [*TEXTS, b"was-link", b"script", b"program"]}
    run(*tool, input=b"".join(change.patch for change in found.values()), cwd=old, text=False, umask=0o022)
    assert read_tree(old) == read_tree(fetch("new"))


def test_content_without_a_patch_says_why(ws):
    sh(ws, "seq 400000 > long; printf 'a\\0' > was-binary")
    ws.snapshots.create("base")
    sh(ws, """sed -i s/^200000$/middle/ long; echo a > was-binary; (seq 9000; printf '\\0') > late-nul
              truncate -s 1G hollow; yes 0123456789012345678901234567890123456789 | head -c 9M > huge
              head -c 3M huge > large-patch; yes '' | head -n 500001 > many-lines""")
    found = {path.removeprefix("/workspace/"): change for path, change in by_path(ws, text=True).items()}
    assert b"\n-200000\n+middle\n" in found.pop("long").patch
    assert {name: (change.no_patch_reason, change.patch) for name, change in found.items()} == {
        **dict.fromkeys(["was-binary", "late-nul", "hollow"], ("BINARY", b"")),
        **dict.fromkeys(["huge", "large-patch", "many-lines"], ("TOO_BIG", b""))}


def test_a_long_diff_arrives_whole_and_wakes_nothing(ws):
    ws.snapshots.create("base")
    python(ws, "for n in range(3000): open(f'{n:0200}', 'w').write(f'{n}\\n')")
    ws.stop()
    found = list(ws.snapshots.diff("base", paths=".", text=True))
    assert [(int(os.path.basename(change.path)), int(change.patch.split()[-1])) for change in found] == [
        (number, number) for number in range(3000)]
    assert ws.info().state == "stopped"


def test_a_diff_that_cannot_be_made_says_why(ws):
    ws.snapshots.create("base")
    for snapshots in (["missing"], ["base", "missing"]):
        with pytest.raises(bothy.errors.SnapshotNotFound, match="missing"):
            changes(ws, *snapshots)
    with pytest.raises(bothy.errors.InvalidArgument, match="`snapshot` is empty"):
        changes(ws, "")
    sh(ws, f"mkdir -p {'d/' * 255}; touch other")
    assert len(changes(ws)) == 256
    sh(ws, f"mkdir {'d/' * 256}")
    with pytest.raises(bothy.errors.TooBig, match="/workspace/d/d/d.* 256 levels"):
        changes(ws)
    assert changes(ws, paths="other") == [("added", "/workspace/other")]
