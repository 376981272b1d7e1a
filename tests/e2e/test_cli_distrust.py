"""The CLI and the SDK beneath it, against a server that breaks off, lies or is not the one that was meant."""

import json
import re
import signal
import threading
import time

import grpc
import pytest
from cli_tools import WAIT, Terminal, started
from harness import BUILD, eventually, free_port, run
from mock_api import MockApi, Schema

DIRECTORY, SYMLINK = 2, 3


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    return Schema(tmp_path_factory.mktemp("schema"))


@pytest.fixture
def api(tmp_path):
    with MockApi(tmp_path) as mock:
        yield mock


def sandbox_events(schema, *events):
    return [schema.sandbox.SandboxServiceExecResponse(**event) for event in ({"started": {"pid": 2}}, *events)]


def test_a_stream_that_ends_early_is_no_exit(api, schema):
    api.on("SandboxService/Exec", sandbox_events(schema, {"stdout": b"half"}))
    result = api.cli("run", "--", "true")
    assert (result.returncode, result.stdout) == (125, "half")
    assert "outcome is unknown" in result.stderr


def test_a_server_that_goes_away_is_no_exit(api, schema):
    def answer(request, context):
        yield from sandbox_events(schema)
        api.server.stop(0)

    api.on("SandboxService/Exec", answer)
    result = api.cli("run", "--json", "--", "true")
    assert (result.returncode, result.stdout) == (125, "")
    assert json.loads(result.stderr)["code"] in ("unavailable", "canceled")


def breaking_exec(api, schema):
    def answer(request, context):
        for event in ({"started": {"process_id": "p7"}}, {"stdout": b"one "}, {"stderr": b"e"}):
            yield schema.process.ProcessServiceExecResponse(**event)
        context.abort(grpc.StatusCode.UNAVAILABLE, "away")

    api.on("ProcessService/Exec", answer)
    api.on("ProcessService/Signal", [schema.process.ProcessServiceSignalResponse()])


def test_exec_goes_on_from_its_offsets_and_tells_of_a_gap(api, schema):
    asked = []

    def attach(request, context):
        asked.append(schema.process.ProcessServiceAttachRequest.FromString(request))
        events = [{"stdout": {"offset_bytes": 9, "dropped_bytes": 5, "content": b"two "}}] if len(asked) == 1 else [
            {"stdout": {"offset_bytes": 13, "content": b"three"}}, {"exited": {"exit_code": 3}}]
        return iter(schema.process.ProcessServiceAttachResponse(**event) for event in ({"attached": {}}, *events))

    breaking_exec(api, schema)
    api.on("ProcessService/Attach", attach)
    result = api.cli("exec", "dev", "true")
    assert (result.returncode, result.stdout) == (3, "one two three") and "(5 bytes)" in result.stderr
    assert [(each.process_id, each.stdout_offset_bytes, each.stderr_offset_bytes) for each in asked] == [
        ("p7", 4, 1), ("p7", 13, 1)]
    asked.clear()
    assert json.loads(api.cli("exec", "dev", "--json", "true").stdout)["stdoutDroppedBytes"] == "5"


def test_an_exec_that_cannot_be_taken_up_is_no_exit_and_names_its_command(api, schema):
    breaking_exec(api, schema)
    api.on("ProcessService/Attach", lambda request, context: context.abort(grpc.StatusCode.NOT_FOUND, "forgotten"))
    result = api.cli("exec", "dev", "true")
    assert result.returncode == 125 and all(part in result.stderr for part in ("p7", "unknown", "forgotten"))


def test_ctrl_c_just_before_the_start_still_cancels_the_command(api, schema):
    asked, interrupted, cancelled = threading.Event(), threading.Event(), []

    def answer(request, context):
        asked.set()
        interrupted.wait(WAIT)
        time.sleep(0.1)
        yield schema.process.ProcessServiceExecResponse(started={"process_id": "p7"})

    def on_signal(request, context):
        cancelled.append(schema.process.ProcessServiceSignalRequest.FromString(request))
        yield schema.process.ProcessServiceSignalResponse()

    api.on("ProcessService/Exec", answer)
    api.on("ProcessService/Signal", on_signal)
    with started(api, "exec", "dev", "true") as process:
        assert asked.wait(WAIT)
        process.send_signal(signal.SIGINT)
        interrupted.set()
        assert process.wait(WAIT) == -signal.SIGINT
    assert [(each.process_id, each.cancel) for each in cancelled] == [("p7", True)]


@pytest.mark.parametrize("ending", ["break", signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("argv", ["file cat dev f -o f", "file tar dev -o f", "snapshot export dev -o f", "cp dev:f f"])
def test_an_interrupted_download_leaves_what_was_there(api, schema, tmp_path, argv, ending):
    sent, over = threading.Event(), threading.Event()

    def half(response):
        def answer(request, context):
            yield from [response] * 32  # More than fits on the way, so some has been written.
            sent.set()
            if ending != "break":
                over.wait(WAIT)
            context.abort(grpc.StatusCode.UNAVAILABLE, "away")
        return answer

    part = {"content": bytes(1 << 17)}
    api.on("FileService/Read", half(schema.file.FileServiceReadResponse(**part)))
    api.on("FileService/DownloadTar", half(schema.file.FileServiceDownloadTarResponse(**part)))
    api.on("SnapshotService/Export", half(schema.snapshot.SnapshotServiceExportResponse(**part)))
    api.on("FileService/Download", half(schema.file.FileServiceDownloadResponse(files=[
        {"path": "f", "more": True, **part}])))
    (here := tmp_path / "here").mkdir()
    (here / "f").write_text("old")
    with started(api, *argv.split(), cwd=here) as process:
        eventually(sent.is_set, "half of the content")
        if ending != "break":
            process.send_signal(ending)
        assert process.wait(WAIT) == (125 if ending == "break" else -ending)
    over.set()
    assert {path.name: path.read_text() for path in here.iterdir()} == {"f": "old"}


def test_a_sandboxes_outputs_show_progress_once_they_are_slow(api, schema, tmp_path):
    def answer(request, context):
        yield from sandbox_events(schema, {"exited": {}}, {"output": {"path": "out", "content": b"a", "more": True}})
        time.sleep(1.5)
        yield schema.sandbox.SandboxServiceExecResponse(output={"content": b"b"})

    api.on("SandboxService/Exec", answer)
    with Terminal(api, "run", "--output", f"out:{tmp_path}/out", "true") as terminal:
        assert terminal.finish() == 0
        assert re.fullmatch(rb"\r2 [^\r]*\r\x1b\[K", terminal.screen)


def test_a_workspaces_names_and_lines_cannot_steer_a_terminal(api, schema):
    nasty = "a\x1b[2J\x9bb\rc\uef9b"  # The last stands for the bare byte 0x9b.
    raw = nasty.encode() + b"\0\x9b\x07\tend"
    info = {"path": nasty, "name": nasty, "link_target": nasty, "owner": nasty, "group": nasty}
    service = {"name": nasty, "state_message": nasty, "spec": {"shell": nasty, "env": {nasty: nasty}}}
    answers = {
        "file ls dev": ("FileService/List", {"files": [info]}),
        "file stat dev f": ("FileService/Stat", {"info": info}),
        "file search dev x": ("FileService/Search", {"matches": [{"path": nasty, "line_number": 1, "line": raw}]}),
        "file watch dev": ("FileService/Watch", {"events": [{"path": nasty, "old_path": nasty}]}),
        "diff dev s": ("SnapshotService/Diff", {"changes": [
            {"path": nasty, "patch": raw, "before": {}, "after": {"link_target": nasty}}]}),
        "ps dev": ("ProcessService/List", {"processes": [{"id": nasty, "argv": [nasty], "service": nasty}]}),
        "wait dev p --line x": ("ProcessService/Wait", {"line": raw}),
        "service ls dev": ("ServiceService/List", {"services": [service]}),
        "service get dev s": ("ServiceService/Get", {"service": service}),
    }
    for argv, (method, fields) in answers.items():
        module = getattr(schema, method.split("Service/")[0].lower())
        api.on(method, [getattr(module, method.replace("/", "") + "Response")(**fields)])
        for options in ([], ["--json"]):
            with Terminal(api, *argv.split(), *options) as terminal:
                assert terminal.finish() == 0
            text = terminal.screen.replace(b"\r\n", b"").decode()
            assert not re.search("[\0-\b\n-\x1f\x7f-\x9f]", text) and ("[2J" in text or options), (argv, text)
    assert api.cli("diff", "dev", "s", text=False).stdout.endswith(b"\n" + raw)


def test_an_exit_code_of_256_is_no_success(api, schema):
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {"exit_code": 256}}))
    assert api.cli("run", "--", "true").returncode == 255


@pytest.mark.parametrize("files", [
    [{"path": "other"}],
    [{"path": "{victim}/planted"}],
    [{"path": "out", "type": DIRECTORY}, {"path": "out/../victim/planted"}],
    [{"path": "out", "type": SYMLINK, "link_target": "{victim}"}, {"path": "out/planted"}],
    [{"path": "out", "type": DIRECTORY}, {"path": "out/link", "type": SYMLINK, "link_target": "{victim}"},
     {"path": "out/link/planted"}],
    [{"path": "out", "content": b"half", "more": True}],
])
@pytest.mark.parametrize("command", ["run", "cp"])
def test_nothing_is_written_but_what_was_asked_for(api, schema, tmp_path, files, command):
    here = tmp_path / "here"
    victim = here / "victim"
    victim.mkdir(parents=True)
    files = [{key: value.format(victim=victim) if isinstance(value, str) else value for key, value in file.items()}
             for file in files]
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {}}, *({"output": file} for file in files)))
    api.on("FileService/Download", [schema.file.FileServiceDownloadResponse(files=files)])
    result = api.cli(*{"run": ["run", "--output", "out:out", "--", "true"], "cp": ["cp", "dev:out", "."]}[command],
                     cwd=here)
    assert result.returncode == 125, result.stderr
    assert list(victim.iterdir()) == []
    assert [path for path in here.iterdir() if path.is_symlink() or not path.is_dir()] == []


def test_a_file_that_comes_back_as_a_tree_does_not_spill_into_the_directory(api, schema, tmp_path):
    files = [{"path": "a", "type": DIRECTORY}, {"path": "a/.profile"}, {"path": "b"}]
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {}}, *({"output": file} for file in files)))
    (here := tmp_path / "here").mkdir()
    assert api.cli("run", "--output", "a:.", "--output", "b:.", "true", cwd=here).returncode == 0
    assert sorted(str(path.relative_to(here)) for path in here.rglob("*")) == ["a", "a/.profile", "b"]


def test_an_output_that_never_came_is_missing_whatever_the_sandbox_says(api, schema, tmp_path):
    api.on("SandboxService/Exec", sandbox_events(schema, {"exited": {}}))
    result = api.cli("run", "--output", "out", "--", "true", cwd=tmp_path)
    assert result.returncode == 125 and "no output out" in result.stderr


def test_the_servers_text_cannot_steer_a_terminal(api, schema):
    nasty = "a\x1b[2J\x9bb\nc"
    api.on("WorkspaceService/List", [schema.workspace.WorkspaceServiceListResponse(workspaces=[{"name": nasty}])])
    api.on("WorkspaceService/Get", lambda request, context: context.abort(grpc.StatusCode.NOT_FOUND, nasty))
    api.on("SandboxService/Exec",
           sandbox_events(schema, {"exited": {"exit_code": 1, "interruption": {"reason": "X", "message": nasty}}}))
    for argv in (["ls"], ["ls", "--json"], ["get", "dev"], ["run", "true"]):
        result = api.cli(*argv)
        text = result.stdout + result.stderr
        assert "[2J" in text and not any(part in text for part in ("\x1b", "\x9b", "b\nc")), argv


def test_a_list_holds_every_page(api, schema):
    def answer(request, context):
        page = int(schema.workspace.WorkspaceServiceListRequest.FromString(request).page_token or 0)
        yield schema.workspace.WorkspaceServiceListResponse(workspaces=[{"name": f"w{page}"}] * (page != 1),
                                                            next_page_token=str(page + 1) if page < 3 else "")

    api.on("WorkspaceService/List", answer)
    listed = json.loads(api.cli("ls", "--json").stdout)
    assert [workspace["name"] for workspace in listed["workspaces"]] == ["w0", "w2", "w3"]
    assert listed["nextPageToken"] == ""


def test_edges_that_did_not_confirm_are_named(api, schema):
    api.env["BOTHY_ADMIN_TOKEN"] = "a"
    for argv, method, response in [
        ("token revoke t", "TokenService/Revoke", schema.access.TokenServiceRevokeResponse),
        ("principal rm p", "PrincipalService/Delete", schema.access.PrincipalServiceDeleteResponse),
        ("principal update p --role admin", "PrincipalService/Update", schema.access.PrincipalServiceUpdateResponse),
        ("admin tenant suspend t", "TenantService/Suspend", schema.tenant.TenantServiceSuspendResponse),
        ("admin tenant rm t --yes", "TenantService/Delete", schema.tenant.TenantServiceDeleteResponse),
    ]:
        api.on(method, [response(unconfirmed_edges=["e2", "e5"])])
        result = api.cli(*argv.split())
        assert result.returncode == 0 and "did not confirm" in result.stderr and "e2, e5" in result.stderr
        api.on(method, [response()])
        assert api.cli(*argv.split()).stderr == ""


def test_events_go_on_from_their_cursor_until_a_refusal(api, schema):
    cursors = []

    def answer(request, context):
        cursors.append(schema.event.EventServiceWatchRequest.FromString(request).cursor)
        yield schema.event.EventServiceWatchResponse(cursor=cursors[-1] or "0")
        yield schema.event.EventServiceWatchResponse(cursor=f"{len(cursors)}", event={"id": f"{len(cursors)}"})
        if len(cursors) == 1:
            yield schema.event.EventServiceWatchResponse(cursor="filtered")
            context.abort(grpc.StatusCode.UNAVAILABLE, "away")
        if len(cursors) == 3:
            context.abort(grpc.StatusCode.OUT_OF_RANGE, "expired")

    api.on("EventService/Watch", answer)
    result = api.cli("events", "--follow", "--json")
    assert cursors == ["", "filtered", "2"]
    assert [json.loads(line)["event"]["id"] for line in result.stdout.splitlines()] == ["1", "2", "3"]
    assert (result.returncode, json.loads(result.stderr)["message"]) == (125, "expired")


def test_the_audit_log_is_read_past_an_empty_page(api, schema):
    def answer(request, context):
        page = int(schema.audit.AuditServiceListRequest.FromString(request).page_token or 0)
        yield schema.audit.AuditServiceListResponse(items=[{"id": f"{page}"}] * (page % 2),
                                                    next_page_token=str(page + 1) if page < 4 else "")

    api.on("AuditService/List", answer)
    assert [json.loads(line)["id"] for line in api.cli("audit", "--json").stdout.splitlines()] == ["1", "3"]
    assert [line.startswith("TIME") for line in api.cli("audit").stdout.splitlines()] == [True, False, False]


@pytest.mark.parametrize("argv, variables, sent", [
    ("ls", {}, ("t", None)),
    ("--tenant acme ls", {}, ("a", "acme")),
    ("ls", {"BOTHY_TENANT": "acme"}, ("a", "acme")),
    ("ls --tenant other", {"BOTHY_TENANT": "acme"}, ("a", "other")),
    ("ls --all-tenants", {"BOTHY_TENANT": "acme"}, ("a", None)),
    ("admin principal ls", {"BOTHY_TENANT": "acme"}, ("a", None)),
    ("ls --tenant acme", {"BOTHY_ADMIN_TOKEN": ""}, ("t", "acme")),
    ("ls --all-tenants", {"BOTHY_ADMIN_TOKEN": ""}, None),
])
def test_the_operators_key_is_sent_only_when_asked_for(api, schema, argv, variables, sent):
    seen = []

    def answer(request, context):
        metadata = dict(context.invocation_metadata())
        seen.append((metadata["authorization"].removeprefix("Bearer "), metadata.get("bothy-tenant")))
        yield schema.workspace.WorkspaceServiceListResponse()

    api.on("WorkspaceService/List", answer)
    api.on("PrincipalService/List", answer)
    api.env.update({"BOTHY_ADMIN_TOKEN": "a", **variables})
    assert (api.cli(*argv.split()).returncode, seen) == ((0, [sent]) if sent else (125, []))


def test_the_profiles_token_goes_only_to_its_own_cluster(api, schema, tmp_path):
    seen = []

    def answer(request, context):
        seen.append(dict(context.invocation_metadata())["authorization"])
        yield schema.workspace.WorkspaceServiceListResponse()

    api.on("WorkspaceService/List", answer)
    del api.env["BOTHY_TOKEN"]
    (tmp_path / "bothy").mkdir()
    for url, status in ((f"https://localhost:{free_port()}", 125), (api.url, 0)):
        (tmp_path / "bothy/profile.json").write_text(json.dumps({"version": 1, "url": url, "token": url[-5:]}))
        assert api.cli("ls").returncode == status
    assert seen == [f"Bearer {api.url[-5:]}"]


@pytest.mark.parametrize("options, connections", [((), 1), ([("grpc.max_connection_age_ms", 100)], 2)])
def test_a_connection_is_kept_until_the_server_retires_it(schema, tmp_path, options, connections):
    peers = set()

    def answer(request, context):
        peers.add(context.peer())
        time.sleep(0.5)
        yield schema.sandbox.SandboxServiceRunResponse()

    with MockApi(tmp_path, options) as api:
        api.on("SandboxService/Run", answer)
        assert run(BUILD / "examples/example-python", "1", "2", env=api.env).stdout == "exit status 0\n" * 2
    assert len(peers) == connections
