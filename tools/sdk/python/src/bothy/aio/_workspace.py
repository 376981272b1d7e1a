"""Workspaces, and the short-lived kind that belongs to a scope."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence

from .. import _methods as methods, errors
from .._code import CodeResult
from .._input import PIPE
from .._output import KEPT_BYTES_DEFAULT, Result, result_of_run
from .._retry import Repeat
from .._wire import (Argv, Env, Name, Seconds, describe_command, duration, escape, escape_env, pack, pack_all, seconds,
                     unpack)
from ..types import (Cost, EgressPolicy, IdlePolicy, Language, Mount, Resources, Retention, Scheduling, Snapshot,
                     Terminal, TimeLimit, WorkspaceInfo)
from ..v1 import process_pb2, types_pb2, volume_pb2, workspace_pb2 as pb
from ._code import Browser, Contexts, OnCode, run_code
from ._command import Command, Execution, Stdin, finish, unattended, whole
from ._egress import Policy
from ._files import Files
from ._port import Connection, connect
from ._process import READY_WAIT_S, Process, Processes, wait
from ._routes import Routes, Shares
from ._runtime import Background, Iter, Monitor, opener
from ._services import GRACE_S_MAX, Services
from ._session import Session
from ._snapshots import Snapshots, snapshot_id
from ._source import Data
from ._stream import Closing
from ._usage import Usage

RESUME_WINDOW_S = 60
RENEWALS_PER_EXPIRY = 4


class Mounts:
    """The volumes and caches that the workspace has. `Workspace.info` lists them."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def attach(self, path: Name, *, volume: str = "", cache: str = "", read_only: bool = False) -> None:
        mount = types_pb2.Mount(path=escape(path), volume=volume, cache=cache, read_only=read_only)
        request = volume_pb2.VolumeServiceAttachRequest(workspace=self._workspace, mount=mount)
        await self._session.call(methods.VOLUME_ATTACH, request)

    async def detach(self, volume: str) -> None:
        """A volume or a cache."""
        request = volume_pb2.VolumeServiceDetachRequest(workspace=self._workspace, volume=volume)
        await self._session.call(methods.VOLUME_DETACH, request)


class Workspace:
    """A container and its disk. Any command or file call wakes one that is asleep or stopped."""

    def __init__(self, session: Session, known: str | pb.Workspace, created: bool = False) -> None:
        self._session = session
        self._known = None if isinstance(known, str) else (known.id, known.name)
        # By id where that is known, so that it never reaches a later workspace of the same name.
        self._reference = known if isinstance(known, str) else known.id
        self.created = created
        "The call that returned it made it."
        self.files = Files(session, self._reference)
        self.processes = Processes(session, self._reference)
        self.services = Services(session, self._reference)
        self.contexts = Contexts(session, self._reference)
        self.browser = Browser(session, self._reference)
        self.snapshots = Snapshots(session, self._reference)
        self.volumes = Mounts(session, self._reference)
        self.egress = Policy(session, self._reference)
        self.routes = Routes(session, self._reference)
        self.shares = Shares(session, self._reference)

    def __repr__(self) -> str:
        return f"<bothy workspace {self._known[1] if self._known else self._reference}>"

    @property
    def id(self) -> str:
        return self._identity()[0]

    @property
    def name(self) -> str:
        return self._identity()[1]

    def _identity(self) -> tuple[str, str]:
        if not self._known:
            raise AttributeError(f"{self._reference!r} may be a name or an id; call info() first")
        return self._known

    def _describe(self, workspace: pb.Workspace) -> WorkspaceInfo:
        self._known = workspace.id, workspace.name
        return unpack(workspace, WorkspaceInfo)

    async def info(self) -> WorkspaceInfo:
        """As it is now. This never wakes it, or moves its deadline."""
        request = pb.WorkspaceServiceGetRequest(workspace=self._reference)
        return self._describe((await self._session.call(methods.WORKSPACE_GET, request)).workspace)

    async def update(self, *, resources: Resources | None = None, idle: IdlePolicy | None = None,
                     retention: Retention | None = None, scheduling: Scheduling | None = None,
                     time_limit: TimeLimit | None = None,
                     labels: Mapping[str, str | None] | None = None) -> WorkspaceInfo:
        """A limit at 0 and a time at None stay as they are. A retention, a scheduling or a time limit replaces the old
        one whole. Labels are added or replaced, and one whose value is None is removed."""
        request = pb.WorkspaceServiceUpdateRequest(
            workspace=self._reference, resources=pack(resources, types_pb2.Resources), idle=pack(idle, pb.IdlePolicy),
            retention=pack(retention, pb.Retention), scheduling=pack(scheduling, types_pb2.Scheduling),
            time_limit=pack(time_limit, pb.TimeLimit),
            labels={key: value for key, value in (labels or {}).items() if value is not None},
            remove_labels=[key for key, value in (labels or {}).items() if value is None])
        return self._describe((await self._session.call(methods.WORKSPACE_UPDATE, request)).workspace)

    async def cost(self) -> Cost:
        """Of this month so far, at list prices, with its snapshots."""
        return await Usage(self._session).cost(workspace=self._reference)

    async def start(self) -> WorkspaceInfo:
        request = pb.WorkspaceServiceStartRequest(workspace=self._reference)
        return self._describe((await self._session.call(methods.WORKSPACE_START, request)).workspace)

    async def stop(self, *, grace_period: Seconds | None = None, stay_stopped: bool = False) -> WorkspaceInfo:
        """Ends its processes and keeps its disk. With `stay_stopped`, only `start` wakes it."""
        request = pb.WorkspaceServiceStopRequest(workspace=self._reference, grace_period=duration(grace_period),
                                                 stay_stopped=stay_stopped)
        return self._describe((await self._session.call(methods.WORKSPACE_STOP, request, takes=GRACE_S_MAX)).workspace)

    async def sleep(self) -> WorkspaceInfo:
        """Freezes it now, as idleness would."""
        request = pb.WorkspaceServiceSleepRequest(workspace=self._reference)
        return self._describe((await self._session.call(methods.WORKSPACE_SLEEP, request)).workspace)

    async def save(self) -> WorkspaceInfo:
        """Returns once the store has all that was written to its disk and its volumes."""
        request = pb.WorkspaceServiceSaveRequest(workspace=self._reference)
        return self._describe((await self._session.call(methods.WORKSPACE_SAVE, request, takes=None)).workspace)

    async def delete(self, *, missing_ok: bool = False) -> None:
        request = pb.WorkspaceServiceDeleteRequest(workspace=self._reference)
        try:
            await self._session.call(methods.WORKSPACE_DELETE, request)
        except errors.WorkspaceNotFound:
            if not missing_ok:
                raise

    async def fork(self, name: str | None = None, *, snapshot: str | Snapshot | None = None, env: Env | None = None,
                   labels: Mapping[str, str] | None = None, time_limit: TimeLimit | None = None,
                   idempotency_key: str | None = None) -> "Workspace":
        """A new workspace with a copy of this one's disk, as it is now or as it was at the snapshot."""
        return (await self.fork_many([name] if name else 1, snapshot=snapshot, env=env, labels=labels,
                                     time_limit=time_limit, idempotency_key=idempotency_key))[0]

    async def fork_many(self, forks: int | Sequence[str], *, snapshot: str | Snapshot | None = None,
                        env: Env | None = None, labels: Mapping[str, str] | None = None,
                        time_limit: TimeLimit | None = None, idempotency_key: str | None = None) -> list["Workspace"]:
        """So many forks, or one for each name, all of the same moment. If one cannot be made, none is kept."""
        if isinstance(forks, str):
            raise TypeError("fork_many takes a number or a list of names; use fork for one name")
        if not forks:
            return []
        request = pb.WorkspaceServiceForkRequest(
            workspace=self._reference, snapshot=snapshot_id(snapshot), env=escape_env(env), labels=labels,
            count=forks if isinstance(forks, int) else 0, names=() if isinstance(forks, int) else forks,
            time_limit=pack(time_limit, pb.TimeLimit))
        answer = await self._session.call(methods.WORKSPACE_FORK, request, key=idempotency_key,
                                          repeat=Repeat.WHILE_KEY_HOLDS, takes=None)
        return [Workspace(self._session, workspace, created=True) for workspace in answer.workspaces]

    async def run(self, command: Argv, *, stdin: Data | None = None, env: Env | None = None, cwd: Name = "",
                  user: str = "", timeout: Seconds | None = None, cpu_time_limit: Seconds | None = None,
                  grace_period: Seconds | None = None, terminal: Terminal | None = None, check: bool = False,
                  max_output_bytes: int = KEPT_BYTES_DEFAULT, unary: bool = False,
                  idempotency_key: str | None = None) -> Result:
        """Runs a command to its end. A str is for the shell; a list is a program and its arguments.

        One that fails or passes its `timeout` is a result too, unless `check` is set. `unary` makes it one request and
        one answer, of at most 1 MiB for each stream. A repeat with the same `idempotency_key` joins the first command.
        """
        request: process_pb2.ProcessServiceRunRequest | process_pb2.ProcessServiceExecRequest
        request = process_pb2.ProcessServiceRunRequest() if unary else process_pb2.ProcessServiceExecRequest(
            resume_window=duration(RESUME_WINDOW_S))
        request.workspace = self._reference
        describe_command(request, command, env, cwd, user, timeout=timeout, cpu_time_limit=cpu_time_limit,
                         grace_period=grace_period, terminal=terminal)
        if isinstance(request, process_pb2.ProcessServiceRunRequest):
            request.stdin = await whole(unattended(stdin))
            result = result_of_run(await self._session.call(methods.PROCESS_RUN, request, key=idempotency_key,
                                                            takes=None))
        else:
            result = await finish(Execution(self._session, request, unattended(stdin), idempotency_key),
                                  max_output_bytes)
        return result.check() if check else result

    @opener
    async def exec(self, command: Argv, *, stdin: Stdin = None, env: Env | None = None, cwd: Name = "",
                   user: str = "", timeout: Seconds | None = None, cpu_time_limit: Seconds | None = None,
                   grace_period: Seconds | None = None, terminal: Terminal | None = None,
                   resume_window: Seconds = RESUME_WINDOW_S) -> Command:
        """Starts a command and streams it. Its stdin is at its end, unless it is given or there is a terminal.

        If this client goes away, the command waits `resume_window` for it and is then killed.
        """
        request = process_pb2.ProcessServiceExecRequest(workspace=self._reference)
        describe_command(request, command, env, cwd, user, timeout=timeout, cpu_time_limit=cpu_time_limit,
                         grace_period=grace_period, terminal=terminal, resume_window=resume_window)
        return await Execution(self._session, request, PIPE if terminal and stdin is None else stdin, None)._open()

    async def spawn(self, command: Argv, *, env: Env | None = None, cwd: Name = "", user: str = "",
                    timeout: Seconds | None = None, cpu_time_limit: Seconds | None = None,
                    grace_period: Seconds | None = None, terminal: Terminal | None = None, open_stdin: bool = False,
                    idempotency_key: str | None = None) -> Process:
        """Starts a command that outlives this client. The workspace keeps its output."""
        request = process_pb2.ProcessServiceStartRequest(workspace=self._reference, open_stdin=open_stdin)
        describe_command(request, command, env, cwd, user, timeout=timeout, cpu_time_limit=cpu_time_limit,
                         grace_period=grace_period, terminal=terminal)
        answer = await self._session.call(methods.PROCESS_START, request, key=idempotency_key)
        return Process(self._session, self._reference, answer.process_id, answer.pid)

    async def run_code(self, code: str, *, language: Language | str | None = None, context: str = "",
                       env: Env | None = None, timeout: Seconds | None = None, on_output: OnCode | None = None,
                       max_output_bytes: int = KEPT_BYTES_DEFAULT) -> CodeResult:
        """Runs Python or JavaScript in a context that keeps its variables. Code that fails is a result too."""
        return await run_code(self._session, self._reference, code, language, context, env, timeout, on_output,
                              max_output_bytes)

    def process(self, process_id: str) -> Process:
        """Makes no call."""
        return Process(self._session, self._reference, process_id)

    async def wait_for_port(self, port: int, timeout: Seconds = READY_WAIT_S) -> None:
        """Until the port accepts connections inside the workspace."""
        await wait(self._session, process_pb2.ProcessServiceWaitRequest(workspace=self._reference, port=port), timeout)

    @opener
    async def connect(self, port: int) -> Connection:
        """A TCP connection to any of its ports, exposed or not."""
        return await connect(self._session, self._reference, port)


class Sandbox(Workspace, Closing):
    """A workspace that is deleted when it is closed. Until then this keeps it from expiring."""

    def __init__(self, session: Session, known: pb.Workspace, expire_after: Seconds) -> None:
        super().__init__(session, known, created=True)
        self._interval = seconds(expire_after) / RENEWALS_PER_EXPIRY
        self._monitor, self._closed = Monitor(), False
        self._renewer = Background(self._renew)

    async def close(self) -> None:
        with self._monitor:
            if self._closed:
                return
            self._closed = True
        self._renewer.abandon()
        await self.delete(missing_ok=True)

    async def __aexit__(self, *failure: object) -> None:
        # It expires anyway, so a failure to delete it is not worth hiding another exception for.
        with contextlib.suppress(*[errors.Error] if failure[0] else []):
            await self.close()

    async def _renew(self) -> None:
        session = dataclasses.replace(self._session, retry_for=self._interval, timeout=max(self._interval, 10))
        while True:
            with self._monitor:
                if await self._monitor.until(lambda: self._closed, self._interval):
                    return
            try:
                await session.call(methods.WORKSPACE_START, pb.WorkspaceServiceStartRequest(workspace=self.id))
            except (errors.WorkspaceNotFound, errors.Canceled, errors.Unauthenticated):
                return
            except errors.Error:
                continue


class Workspaces:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str | None = None, *, project: str = "", image: str = "",
                     resources: Resources | None = None, env: Env | None = None,
                     labels: Mapping[str, str] | None = None, idle: IdlePolicy | None = None,
                     retention: Retention | None = None, mounts: Sequence[Mount] = (),
                     egress: EgressPolicy | None = None, scheduling: Scheduling | None = None,
                     time_limit: TimeLimit | None = None, idempotency_key: str | None = None) -> Workspace:
        """Returns when it runs. If the name is taken, returns that workspace, unless it differs from what is asked."""
        request = create_request(name, project, image, resources, env, labels, idle, mounts, egress, scheduling,
                                 retention, time_limit)
        answer = await self._session.call(methods.WORKSPACE_CREATE, request, key=idempotency_key,
                                          repeat=Repeat.FREELY if name else Repeat.WHILE_KEY_HOLDS,
                                          takes=queue_seconds(scheduling))
        return Workspace(self._session, answer.workspace, answer.created)

    async def get(self, workspace: str) -> Workspace:
        """By name or id."""
        answer = await self._session.call(methods.WORKSPACE_GET, pb.WorkspaceServiceGetRequest(workspace=workspace))
        return Workspace(self._session, answer.workspace)

    def list(self, *, project: str = "", page_size: int = 0) -> Iter[WorkspaceInfo]:
        request = pb.WorkspaceServiceListRequest(project=project, page_size=page_size)
        return self._session.pages(methods.WORKSPACE_LIST, request, "workspaces", WorkspaceInfo)


def create_request(name: str | None, project: str, image: str, resources: Resources | None, env: Env | None,
                   labels: Mapping[str, str] | None, idle: IdlePolicy | None, mounts: Sequence[Mount],
                   egress: EgressPolicy | None, scheduling: Scheduling | None,
                   retention: Retention | None = None,
                   time_limit: TimeLimit | None = None) -> pb.WorkspaceServiceCreateRequest:
    return pb.WorkspaceServiceCreateRequest(
        name=name, project=project, image=image, resources=pack(resources, types_pb2.Resources), env=escape_env(env),
        labels=labels, idle=pack(idle, pb.IdlePolicy), retention=pack(retention, pb.Retention),
        mounts=pack_all(mounts, types_pb2.Mount), egress=pack(egress, types_pb2.EgressPolicy),
        scheduling=pack(scheduling, types_pb2.Scheduling), time_limit=pack(time_limit, pb.TimeLimit))


def queue_seconds(scheduling: Scheduling | None) -> float:
    return seconds(scheduling.queue_timeout or 0) if scheduling else 0
