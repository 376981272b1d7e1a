"""Search and Watch in a real workspace."""

import os

import pytest
from bothy import errors
from bothy.v1 import file_pb2
from harness import eventually


def calls_have_ended(ws):
    return ws.run("grep -qsx bothy-files /proc/[0-9]*/comm").exit_code != 0


@pytest.fixture
def project(ws):
    ws.run(r"""mkdir -p src/deep node_modules/x; printf 'one\r\nTODO: caf\351\n' >src/a.py; echo todo >src/deep/b.py
        echo TODO >node_modules/x/c.py; printf 'TODO\n\0' >binary; ln -s src door; ln -s src/a.py link.py; mkfifo pipe
        printf TODO >"$(printf 'odd\377')"
        sudo install -m 600 src/a.py secret; sudo cp -r src vault; sudo chmod 700 vault
        """, check=True)
    return ws


def paths(matches):
    return sorted(os.path.relpath(match.path, "/workspace") for match in matches)


def test_lines_are_found_in_what_the_user_may_read(project):
    search = project.files.search
    assert paths(search("TO+DO")) == ["node_modules/x/c.py", "odd\udcff", "src/a.py"]
    assert paths(search("TODO", user="root", include=["secret", "vault/*"])) == ["secret", "vault/a.py"]
    assert paths(search("todo", ignore_case=True, include=["*.py"], exclude=["node_modules"])) == [
        "src/a.py", "src/deep/b.py"]
    assert paths(search("TO+DO", literal=True)) == []
    assert [(m.path, m.line_number, m.offset_bytes, m.line) for m in search("caf\udce9$", path="link.py")] == [
        ("/workspace/link.py", 2, 5, b"TODO: caf\xe9")]
    for options, error, words in [({"pattern": "a("}, errors.InvalidArgument, "`literal`"),
                                  ({"path": "absent"}, errors.FileNotFound, "/workspace/absent"),
                                  ({"path": "vault"}, errors.FileAccessDenied, "/workspace/vault"),
                                  ({"max_matches": 100001}, errors.InvalidArgument, "`max_matches`")]:
        with pytest.raises(error, match=words):
            list(search(**options))


def test_files_are_found_by_name(project):
    search = project.files.search
    assert paths(search(include=["*.py"], exclude=["node_modules"])) == ["link.py", "src/a.py", "src/deep/b.py"]
    assert paths(search(path="door")) == ["door/a.py", "door/deep", "door/deep/b.py"]
    assert paths(search(include=["src/**/B.PY", "pipe"], ignore_case=True)) == ["src/deep/b.py"]
    assert [(m.path, m.type) for m in search(path="/", include=["ostype", "node_modules"], exclude=["/usr"])] == [
        ("/workspace/node_modules", "directory")]


def test_truncated_only_if_there_were_more(ws):
    ws.run("seq 3000 >f", check=True)
    for limit, count, truncated in [(None, 1000, True), (2999, 2999, True), (3000, 3000, False)]:
        found = ws.files.search("[0-9]", **({"max_matches": limit} if limit else {}))
        assert [match.line_number for match in found] == list(range(1, count + 1))
        assert found.truncated == truncated


def test_endless_search_ends_with_its_call(ws, stubs):
    ws.files.write_text("f", "a" * 1000000)
    call = stubs.file.Search(file_pb2.FileServiceSearchRequest(workspace=ws.name, pattern="(a|aa)*[bc]"))
    eventually(lambda: not calls_have_ended(ws), "the search to begin")
    call.cancel()
    eventually(lambda: calls_have_ended(ws), "the search to end")


def events_until(watch, last):
    seen = []
    while not seen or seen[-1][1] != last:
        event = watch.read(timeout=15)
        named = [path for path in (event.path, event.old_path) if path]
        seen.append((event.type, *(os.path.relpath(path, "/workspace") for path in named)))
    return seen[:-1]


def test_watch_reports_commands_and_file_calls_alike(ws, tmp_path):
    ws.run("mkdir old node_modules", check=True)
    (tmp_path / "f").write_text("x")
    with ws.files.watch(".", recursive=True, exclude=["node_modules"]) as watch:
        ws.files.write_bytes("old/odd\udcff", bytes(1 << 20))
        ws.files.write_text("old/odd\udcff", "again")
        ws.files.upload(tmp_path / "f", "old/odd\udcff")
        ws.run("touch node_modules/f; mv old new; echo >>new/odd*; chmod 600 new/odd*; rm new/odd*; mkdir end")
        assert events_until(watch, "end") == [
            ("created", "old/odd\udcff"), ("modified", "old/odd\udcff"), ("modified", "old/odd\udcff"),
            ("moved", "new", "old"), ("modified", "new/odd\udcff"), ("attributes_changed", "new/odd\udcff"),
            ("removed", "new/odd\udcff")]
        ws.run("mkdir -p a/b/c; touch a/b/c/f; mkdir last")
        assert {("created", path) for path in ("a", "a/b", "a/b/c", "a/b/c/f")} <= set(events_until(watch, "last"))
    eventually(lambda: calls_have_ended(ws), "the watch to end")


def test_watch_sees_a_file_of_the_image_change_and_its_directory_go(ws):
    with ws.files.watch("/etc/issue") as file, ws.files.watch("/etc/apt") as directory:
        ws.run("echo >>/etc/issue.net; echo >>/etc/issue; rm -r /etc/apt", user="root", check=True)
        event = file.read(timeout=15)
        assert (event.type, event.path) == ("modified", "/etc/issue")
        with pytest.raises(errors.FileNotFound, match="/etc/apt was removed"):
            while event := directory.read(timeout=15):
                last = event
        assert (last.type, last.path, last.directory) == ("removed", "/etc/apt", True)
    for path, error in [("absent", errors.FileNotFound), ("/root", errors.FileAccessDenied)]:
        with pytest.raises(error, match=path), ws.files.watch(path):
            pass
