"""`bothy api`, the man pages, and completion in real shells."""

import base64
import json
import os
import pty
import select
import subprocess

import pytest
from cli_tools import assert_sentence
from harness import BOTHY, BUILD, eventually, run
from methods import METHODS
from web_tools import need


def api(cluster, method, *argv, **options):
    return [json.loads(line) for line in cluster.cli("api", method, *argv, **options).stdout.splitlines()]


def encoded(content):
    return base64.b64encode(content).decode()


def test_api_calls_a_method_of_each_shape(cluster, workspace, tmp_path):
    place = {"workspace": workspace}
    assert api(cluster, "WorkspaceService/Get", json.dumps(place))[0]["workspace"]["name"] == workspace
    parts = [{**place, "path": "note"}, {"content": encoded(b"one ")}, {"content": encoded(b"two")}]
    (tmp_path / "parts").write_text("\ufeff" + "\r\n".join(json.dumps(part, indent=1) for part in parts))
    api(cluster, "FileService/Write", f"@{tmp_path}/parts")
    read = api(cluster, "FileService/Read", json.dumps(parts[0]))
    assert b"".join(base64.b64decode(part["content"]) for part in read) == b"one two"
    # More than any window holds, so that it must read while it sends.
    requests = [{**place, "argv": ["cat"]}, *[{"stdin": encoded(bytes(100_000))}] * 200, {"closeStdin": True}]
    events = api(cluster, "ProcessService/Exec", "-", input="".join(map(json.dumps, requests)))
    assert events[-1]["exited"]["exitCode"] == 0
    assert sum(len(base64.b64decode(event["stdout"]["content"] if isinstance(event["stdout"], dict)
                                    else event["stdout"]))
               for event in events if "stdout" in event) == 20_000_000


def test_api_reaches_every_method(cluster):
    assert [line.split()[0] for line in cluster.cli("api").stdout.splitlines()[1:]] == [each.name for each in METHODS]
    # The cluster refuses this key, which shows that the call got there, and keeps it from doing anything.
    stranger = {**cluster.env, **dict.fromkeys(["BOTHY_TOKEN", "BOTHY_ADMIN_TOKEN"], f"bothy_{'a' * 12}_{'b' * 40}")}
    for method in METHODS:
        refused = run(BOTHY, "api", method.name, "--json", env=stranger, check=False)
        assert json.loads(refused.stderr)["reason"] == "UNAUTHENTICATED", method.name


@pytest.mark.parametrize("argv, part", [
    (["Workspace/Get"], "there is no method"), (["WorkspaceService/Get", "{"], "request 1 is not JSON"),
    (["WorkspaceService/Get", '{"worksapce": "a"}'], "worksapce"),
    (["WorkspaceService/Get", "{} {}"], "takes one request"),
    (["WorkspaceService/Get", "@/absent"], "/absent")])
def test_api_names_a_mistake(cluster, argv, part):
    assert_sentence(cluster.cli("api", *argv, check=False), part)


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD / "tools/cli", "--prefix", prefix)
    return prefix / "share"


def test_every_command_has_a_man_page_with_its_options(share):
    def page(name):
        result = run(need("man", "man-db is not installed"), "--warnings", "-M", share / "man", name,
                     env={"PATH": os.environ["PATH"], "MANWIDTH": "200", "LC_ALL": "C"})
        assert result.stderr == ""
        return result.stdout
    commands = {"-".join(["bothy", *each["name"].split()]): each
                for each in json.loads(run(BOTHY, "help", "--json").stdout)["commands"]}
    assert {path.stem for path in (share / "man/man1").iterdir()} == {"bothy", *commands}
    index = page("bothy")
    assert [name for name in commands if f"{name}(1)" not in index] == []
    for name in "bothy-run", "bothy-deploy", "bothy-admin-tenant-create":
        text = page(name)
        assert [option for option in commands[name]["options"]
                if f"--{option['name']} {option['value']}".strip() not in text] == []
    assert "bothy deploy --run 'node server.js' --port 3000" in page("bothy-deploy")


@pytest.mark.parametrize("typed, expected", [
    ("sn", "snapshot"), ("admin tenant su", "suspend"), ("help image p", "pull"), ("create x --mem", "--memory"),
    ("run --image de", "default"), ("run --cpu 1 --ima", "--image"), ("api ImageService/Pu", "ImageService/Pull"),
    ("exec WS ls --", ""), ("run -- bo", ""), ("create WS", ""), ("rm a b WS", "WS"), ("image capture WS", "WS"),
    ("deploy --workspace WS", "WS"), ("nonsense x", "")])
def test_what_a_word_may_become(cluster, workspace, typed, expected):
    assert cluster.cli("complete", "--", *typed.replace("WS", workspace).split()).stdout.strip() == expected.replace(
        "WS", workspace)


@pytest.mark.parametrize("shell, setup", [
    ("bash --norc", "source {share}/bash-completion/completions/bothy"),
    ("zsh -f", "fpath+={share}/zsh/vendor-completions; autoload compinit; compinit -uD"),
    ("fish --no-config", "source {share}/fish/vendor_completions.d/bothy.fish")], ids=["bash", "zsh", "fish"])
def test_a_shell_completes_a_command_a_workspace_and_a_file(cluster, workspace, share, tmp_path, shell, setup):
    need(shell.split()[0], "it is not installed")
    (tmp_path / "local-file").write_text("completed")
    ours, theirs = pty.openpty()
    env = {**cluster.env, "PATH": f"{BOTHY.parent}:{os.environ['PATH']}", "TERM": "dumb", "HOME": str(tmp_path)}
    with subprocess.Popen(["setsid", "--ctty", "--wait", *shell.split()], stdin=theirs, stdout=theirs, stderr=theirs,
                          cwd=tmp_path, env=env) as process:
        def has_ended():
            while select.select([ours], [], [], 0)[0]:
                print(os.read(ours, 4096))
            return process.poll() is not None
        try:
            line = f"bothy file wri\t{workspace[:-1]}\tnote --inp\tlocal-\t"
            os.write(ours, f"{setup.format(share=share)}\n{line}\nexit\n".encode())
            eventually(has_ended, "the shell to end", 30)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert cluster.sh(workspace, "cat note").stdout == "completed"
