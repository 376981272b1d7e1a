from .. import _methods as methods
from .._wire import Argv, Env, Name, Seconds, describe_command, unpack, word
from ..types import Readiness, RestartPolicy, Service
from ..v1 import service_pb2 as pb
from ._process import Output
from ._runtime import Iter
from ._session import Session

GRACE_S_MAX = 60


class Services:
    """Commands that a workspace keeps running, and starts whenever it starts itself."""

    def __init__(self, session: Session, workspace: str) -> None:
        self._session, self._workspace = session, workspace

    async def create(self, name: str, command: Argv, *, env: Env | None = None, cwd: Name = "", user: str = "",
                     restart: RestartPolicy | str | None = None, backoff: Seconds | None = None,
                     max_backoff: Seconds | None = None, max_restarts: int = 0, readiness: Readiness | None = None,
                     log_bytes: int = 0, grace_period: Seconds | None = None, replace: bool = False,
                     wait_ready: bool = True) -> Service:
        """Defines it and starts it. With `wait_ready`, raises ServiceFailed if it ends first or is late."""
        spec = pb.ServiceSpec(restart=word(RestartPolicy, restart), max_restarts=max_restarts, log_bytes=log_bytes)
        describe_command(spec, command, env, cwd, user, backoff=backoff, max_backoff=max_backoff, readiness=readiness,
                         grace_period=grace_period)
        request = pb.ServiceServiceCreateRequest(workspace=self._workspace, name=name, spec=spec, replace=replace,
                                                 wait_ready=wait_ready)
        return unpack((await self._session.call(methods.SERVICE_CREATE, request, takes=None)).service, Service)

    async def get(self, name: str) -> Service:
        request = pb.ServiceServiceGetRequest(workspace=self._workspace, service=name)
        return unpack((await self._session.call(methods.SERVICE_GET, request)).service, Service)

    def list(self, *, page_size: int = 0) -> Iter[Service]:
        request = pb.ServiceServiceListRequest(workspace=self._workspace, page_size=page_size)
        return self._session.pages(methods.SERVICE_LIST, request, "services", Service)

    def logs(self, name: str, *, follow: bool = False, stdout_offset_bytes: int = 0,
             stderr_offset_bytes: int = 0) -> Output:
        """With `follow`, across restarts, until the service is deleted or the workspace stops."""
        return Output(self._session, methods.SERVICE_READ, pb.ServiceServiceReadRequest(
            workspace=self._workspace, service=name, follow=follow, stdout_offset_bytes=stdout_offset_bytes,
            stderr_offset_bytes=stderr_offset_bytes))

    async def start(self, name: str, *, restart: bool = False, wait_ready: bool = True) -> Service:
        request = pb.ServiceServiceStartRequest(workspace=self._workspace, service=name, restart=restart,
                                                wait_ready=wait_ready)
        return unpack((await self._session.call(methods.SERVICE_START, request, takes=None)).service, Service)

    async def stop(self, name: str) -> Service:
        """It stays stopped until `start`, even if the workspace starts again."""
        request = pb.ServiceServiceStopRequest(workspace=self._workspace, service=name)
        return unpack((await self._session.call(methods.SERVICE_STOP, request, takes=GRACE_S_MAX)).service, Service)

    async def delete(self, name: str) -> None:
        request = pb.ServiceServiceDeleteRequest(workspace=self._workspace, service=name)
        await self._session.call(methods.SERVICE_DELETE, request, takes=GRACE_S_MAX)
