import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _methods as methods, _settings
from .._input import PIPE
from .._output import KEPT_BYTES_DEFAULT, Result
from .._wire import Argv, Env, Name, Seconds, describe_command, pack, pack_all, seconds
from ..types import EgressPolicy, IdlePolicy, Mount, Release, Resources, Scheduling, Terminal
from ..v1 import sandbox_pb2 as pb, types_pb2
from ._access import Principals, Tenants, Tokens
from ._billing import Accounts, Invoices, Plans, Stripe
from ._builds import Blobs, Builds, From, OnLog, Triggers
from ._cluster import Projects, Volumes
from ._command import Command, Stdin, finish, unattended
from ._egress import Egress, Secrets
from ._history import Audit, Events
from ._images import Images
from ._oneshot import Inputs, OneShot, Outputs, run_unary
from ._operator import Cluster, Nodes
from ._releases import Environments, Releases
from ._routes import Names, Visits
from ._runtime import opener
from ._session import Connections, Session, new_key
from ._source import Data
from ._stream import Closing
from ._tasks import Comments, Reviews, Tasks
from ._usage import Budgets, Usage
from ._webhooks import Webhooks
from ._workspace import Sandbox, Workspace, Workspaces, create_request, queue_seconds


class Client(Closing):
    """One cluster. Any number of calls may be made at once, and the first makes the connection.

    What is not given comes from BOTHY_URL, BOTHY_TOKEN, BOTHY_ADMIN_TOKEN, BOTHY_CA and BOTHY_TENANT, and then from
    the profile that `bothy up` saved. `timeout` bounds each try of a call that is short by nature. `retry_for` bounds
    the tries after a failure that can pass; 0 turns them off.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, admin_token: str | None = None,
                 ca_file: str | os.PathLike[str] | None = None, tenant: str | None = None, timeout: Seconds = 120,
                 retry_for: Seconds = 60) -> None:
        chosen = _settings.choose(url=url, token=token, admin_token=admin_token, ca_file=os.fspath(ca_file or ""))
        if tenant is None and not token:  # A program that chose its token is not switched to the operator's.
            tenant = os.environ.get("BOTHY_TENANT") or None
        self.url = chosen["url"]
        self._owns_connections = True
        self._bind(Session(Connections(_settings.authority(self.url), _settings.authorities(chosen["ca_file"])),
                           _settings.Caller(chosen["token"], chosen["admin_token"], tenant), seconds(timeout),
                           seconds(retry_for)))

    def _bind(self, session: Session) -> None:
        self._session = session
        self.workspaces = Workspaces(session)
        self.volumes = Volumes(session)
        self.images = Images(session)
        self.blobs = Blobs(session)
        self.builds = Builds(session)
        self.triggers = Triggers(session)
        self.environments = Environments(session)
        self.releases = Releases(session)
        self.tasks = Tasks(session)
        self.reviews = Reviews(session)
        self.comments = Comments(session)
        self.names = Names(session)
        self.visits = Visits(session)
        self.egress = Egress(session)
        self.secrets = Secrets(session)
        self.projects = Projects(session)
        self.principals = Principals(session)
        self.tokens = Tokens(session)
        self.tenants = Tenants(session)
        self.nodes = Nodes(session)
        self.cluster = Cluster(session)
        self.webhooks = Webhooks(session)
        self.events = Events(session)
        self.audit = Audit(session)
        self.usage = Usage(session)
        self.budgets = Budgets(session)
        self.plans = Plans(session)
        self.accounts = Accounts(session)
        self.invoices = Invoices(session)
        self.stripe = Stripe(session)

    def __repr__(self) -> str:
        return f"<bothy client of {self.url}>"

    async def close(self) -> None:
        """Cancels its open calls. Does nothing for a client that was derived from another."""
        if self._owns_connections:
            await self._session.connections.close()

    def for_tenant(self, tenant: str) -> "Client":
        """A client that acts for that tenant with the operator's key. It shares this one's connections."""
        return self._derive(tenant=_settings.header_word("the tenant's name", tenant), operator=False)

    def as_operator(self) -> "Client":
        """Likewise for no tenant: it lists across all, and manages the operator's own principals and keys."""
        return self._derive(tenant=None, operator=True)

    def with_token(self, token: str) -> "Client":
        """Likewise with that token, and no other."""
        return self._derive(token=token, admin_token="", tenant=None, operator=False)

    def _derive(self, **changes: Any) -> "Client":
        derived = copy.copy(self)
        derived._owns_connections = False
        derived._bind(dataclasses.replace(self._session, caller=dataclasses.replace(self._session.caller, **changes)))
        return derived

    def workspace(self, workspace: str) -> Workspace:
        """By name or id. Unlike `workspaces.get` it makes no call, so it suits a token that may not get it."""
        return Workspace(self._session, workspace)

    @opener
    async def sandbox(self, *, image: str = "", resources: Resources | None = None, env: Env | None = None,
                      project: str = "", labels: Mapping[str, str] | None = None, mounts: Sequence[Mount] = (),
                      egress: EgressPolicy | None = None, scheduling: Scheduling | None = None,
                      expire_after: Seconds = 300) -> Sandbox:
        """A workspace for one scope. Should this program die, the cluster deletes it once it has been idle for
        `expire_after`."""
        if not seconds(expire_after):
            raise ValueError("a sandbox must expire; for one that does not, use workspaces.create")
        idle = IdlePolicy(sleep_after=0, stop_after=0, expire_after=seconds(expire_after))
        # Named here, so that a repeat finds it even if the scheduler has forgotten the key.
        request = create_request(f"sandbox-{new_key()[:20]}", project, image, resources, env, labels, idle, mounts,
                                 egress, scheduling)
        answer = await self._session.call(methods.WORKSPACE_CREATE, request, takes=queue_seconds(scheduling))
        return Sandbox(self._session, answer.workspace, expire_after)

    async def run(self, command: Argv, *, stdin: Data | None = None, env: Env | None = None, cwd: Name = "",
                  user: str = "", timeout: Seconds | None = None, cpu_time_limit: Seconds | None = None,
                  grace_period: Seconds | None = None, terminal: Terminal | None = None, image: str = "",
                  resources: Resources | None = None, project: str = "", labels: Mapping[str, str] | None = None,
                  mounts: Sequence[Mount] = (), egress: EgressPolicy | None = None, inputs: Inputs | None = None,
                  outputs: Outputs = (), check: bool = False, max_output_bytes: int = KEPT_BYTES_DEFAULT,
                  unary: bool = False, scheduling: Scheduling | None = None, writable_inputs: bool = False,
                  idempotency_key: str | None = None) -> Result:
        """As `Workspace.run`, in a fresh container that goes with the command. `timeout` is 10 minutes by default.

        A broken connection ends that container, unless the call is `unary`.
        """
        request: pb.SandboxServiceRunRequest | pb.SandboxServiceExecRequest
        request = pb.SandboxServiceRunRequest() if unary else pb.SandboxServiceExecRequest()
        _describe_sandbox(request, image, resources, project, labels, mounts, egress, scheduling)
        request.writable_inputs = writable_inputs
        describe_command(request, command, env, cwd, user, timeout=timeout, cpu_time_limit=cpu_time_limit,
                         grace_period=grace_period, terminal=terminal)
        given = unattended(stdin), inputs or {}, outputs, idempotency_key
        if isinstance(request, pb.SandboxServiceRunRequest):
            result = await run_unary(self._session, request, *given)
        else:
            result = await finish(OneShot(self._session, request, *given), max_output_bytes)
        return result.check() if check else result

    @opener
    async def exec(self, command: Argv, *, stdin: Stdin = None, env: Env | None = None, cwd: Name = "",
                   user: str = "", timeout: Seconds | None = None, cpu_time_limit: Seconds | None = None,
                   grace_period: Seconds | None = None, terminal: Terminal | None = None, image: str = "",
                   resources: Resources | None = None, project: str = "", labels: Mapping[str, str] | None = None,
                   mounts: Sequence[Mount] = (), egress: EgressPolicy | None = None, inputs: Inputs | None = None,
                   outputs: Outputs = (), scheduling: Scheduling | None = None,
                   writable_inputs: bool = False) -> Command:
        """As `Workspace.exec`, in a fresh container that goes with the command or with the connection."""
        request = pb.SandboxServiceExecRequest()
        _describe_sandbox(request, image, resources, project, labels, mounts, egress, scheduling)
        request.writable_inputs = writable_inputs
        describe_command(request, command, env, cwd, user, timeout=timeout, cpu_time_limit=cpu_time_limit,
                         grace_period=grace_period, terminal=terminal)
        stdin = PIPE if terminal and stdin is None else stdin
        return await OneShot(self._session, request, stdin, inputs or {}, outputs, None)._open()

    async def deploy(self, source: From, environment: str = "preview", *, project: str = "", file: str = "",
                     pipeline: str = "", egress: EgressPolicy | None = None, on_log: OnLog | None = None) -> Release:
        """Builds the source's bothy.yaml or Dockerfile. Returns once its release serves, or waits for approval."""
        build = await self.builds.create(source, environment=environment, project=project, file=file,
                                         pipeline=pipeline, egress=egress)
        return await self.releases.wait((await self.builds.wait(build, on_log=on_log)).release, on_log=on_log)


def _describe_sandbox(request: Any, image: str, resources: Resources | None, project: str,
                      labels: Mapping[str, str] | None, mounts: Sequence[Mount], egress: EgressPolicy | None,
                      scheduling: Scheduling | None) -> None:
    request.MergeFrom(type(request)(image=image, resources=pack(resources, types_pb2.Resources), project=project,
                                    labels=labels, mounts=pack_all(mounts, types_pb2.Mount),
                                    egress=pack(egress, types_pb2.EgressPolicy),
                                    scheduling=pack(scheduling, types_pb2.Scheduling)))
