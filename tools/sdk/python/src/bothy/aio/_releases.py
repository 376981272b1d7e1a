from collections.abc import Mapping, Sequence

from .. import _methods as methods
from .._retry import Repeat
from .._wire import Method, Q, R, Seconds, duration, escape_all, escape_env, pack, unpack
from ..types import Build, Environment, EnvironmentChange, EnvironmentDeletion, Release, ReleaseRule
from ..v1 import release_pb2 as pb
from ._builds import Builds, OnLog, build_id, check_build
from ._runtime import Iter
from ._session import Session


class Environments:
    """Named routes, each of which leads to one release at a time."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def set(self, name: str, *, project: str = "", route: str = "", public: bool | None = None, replicas: int = 0,
                  env: Mapping[str, str] | None = None, remove_env: Sequence[str] = (), rule: ReleaseRule | None = None,
                  drain_timeout: Seconds | None = None, sleep_after: Seconds | None = None) -> EnvironmentChange:
        """Makes it, or changes what is given. Only an admin may set a rule, or change one that has a rule."""
        visibility = None if public is None else pb.VISIBILITY_PUBLIC if public else pb.VISIBILITY_PRIVATE
        request = pb.EnvironmentServiceSetRequest(
            project=project, name=name, route=route, visibility=visibility, replicas=replicas, env=escape_env(env),
            remove_env=escape_all(remove_env), rule=pack(rule, pb.ReleaseRule), drain_timeout=duration(drain_timeout),
            sleep_after=duration(sleep_after))
        return unpack(await self._session.call(methods.ENVIRONMENT_SET, request), EnvironmentChange)

    async def get(self, environment: str, *, project: str = "") -> Environment:
        request = pb.EnvironmentServiceGetRequest(project=project, environment=environment)
        return unpack((await self._session.call(methods.ENVIRONMENT_GET, request)).environment, Environment)

    def list(self, *, project: str = "", page_size: int = 0) -> Iter[Environment]:
        request = pb.EnvironmentServiceListRequest(project=project, page_size=page_size)
        return self._session.pages(methods.ENVIRONMENT_LIST, request, "environments", Environment)

    async def delete(self, environment: str, *, project: str = "") -> EnvironmentDeletion:
        """With its releases and their replicas."""
        request = pb.EnvironmentServiceDeleteRequest(project=project, environment=environment)
        return unpack(await self._session.call(methods.ENVIRONMENT_DELETE, request), EnvironmentDeletion)


def _id(release: str | Release) -> str:
    return release if isinstance(release, str) else release.id


class Releases:
    """The calls that begin a rollout return at once; `wait` returns its end. `release` is a Release or its id."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def _call(self, method: Method[Q, R], request: Q, repeat: Repeat = Repeat.WHILE_KEY_HOLDS) -> Release:
        answer = await self._session.call(method, request, repeat=repeat)
        return unpack(getattr(answer, "release"), Release)

    async def create(self, build: str | Build, environment: str) -> Release:
        request = pb.ReleaseServiceCreateRequest(build=build_id(build), environment=environment)
        return await self._call(methods.RELEASE_CREATE, request)

    async def approve(self, release: str | Release, *, digest: str = "", comment: str = "") -> Release:
        """With `digest`, or a Release, it fails unless the release has that digest."""
        request = pb.ReleaseServiceApproveRequest(
            release=_id(release), digest=digest if isinstance(release, str) else digest or release.digest,
            comment=comment)
        return await self._call(methods.RELEASE_APPROVE, request)

    async def cancel(self, release: str | Release) -> Release:
        return await self._call(methods.RELEASE_CANCEL, pb.ReleaseServiceCancelRequest(release=_id(release)),
                                Repeat.FREELY)

    async def rollback(self, environment: str, release: str | Release = "", *, project: str = "") -> Release:
        """A new release of what that one served; by default, of what served before."""
        request = pb.ReleaseServiceRollbackRequest(project=project, environment=environment, release=_id(release))
        return await self._call(methods.RELEASE_ROLLBACK, request)

    async def get(self, release: str | Release) -> Release:
        return await self._call(methods.RELEASE_GET, pb.ReleaseServiceGetRequest(release=_id(release)), Repeat.FREELY)

    def list(self, *, project: str = "", environment: str = "", page_size: int = 0) -> Iter[Release]:
        """Newest first."""
        request = pb.ReleaseServiceListRequest(project=project, environment=environment, page_size=page_size)
        return self._session.pages(methods.RELEASE_LIST, request, "releases", Release)

    async def wait(self, release: str | Release, *, check: bool = True, on_log: OnLog | None = None) -> Release:
        """For the end of its rollout, which raises as `builds.wait` does. It does not wait for approval."""
        found = await self.get(release)
        if not found.rollout_build:
            return found
        rollout = await Builds(self._session).wait(found.rollout_build, check=False, on_log=on_log)
        found = await self.get(release)
        if check and not found.serve_time:
            check_build(rollout)
        return found
