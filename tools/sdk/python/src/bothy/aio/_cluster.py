"""Projects and volumes."""

from collections.abc import Mapping

from .. import _methods as methods
from .._wire import unpack
from ..types import Project, Volume
from ..v1 import project_pb2, volume_pb2
from ._runtime import Iter
from ._session import Session


class Projects:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str) -> Project:
        """If the name is taken, returns that project."""
        answer = await self._session.call(methods.PROJECT_CREATE, project_pb2.ProjectServiceCreateRequest(name=name))
        return unpack(answer.project, Project)

    def list(self, *, page_size: int = 0) -> Iter[Project]:
        request = project_pb2.ProjectServiceListRequest(page_size=page_size)
        return self._session.pages(methods.PROJECT_LIST, request, "projects", Project)

    async def delete(self, name: str) -> None:
        await self._session.call(methods.PROJECT_DELETE, project_pb2.ProjectServiceDeleteRequest(project=name))


class Volumes:
    """Named directories that outlive workspaces. `Workspace.volumes` attaches them."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str, *, size_bytes: int = 0, cache: bool = False, project: str = "",
                     labels: Mapping[str, str] | None = None) -> Volume:
        """If the name is taken, returns that volume, unless it differs from what is asked."""
        request = volume_pb2.VolumeServiceCreateRequest(name=name, size_bytes=size_bytes, cache=cache, project=project,
                                                        labels=labels)
        return unpack((await self._session.call(methods.VOLUME_CREATE, request)).volume, Volume)

    async def get(self, volume: str, *, project: str = "") -> Volume:
        request = volume_pb2.VolumeServiceGetRequest(volume=volume, project=project)
        return unpack((await self._session.call(methods.VOLUME_GET, request)).volume, Volume)

    def list(self, *, project: str = "", page_size: int = 0) -> Iter[Volume]:
        request = volume_pb2.VolumeServiceListRequest(project=project, page_size=page_size)
        return self._session.pages(methods.VOLUME_LIST, request, "volumes", Volume)

    async def delete(self, volume: str, *, project: str = "") -> None:
        request = volume_pb2.VolumeServiceDeleteRequest(volume=volume, project=project)
        await self._session.call(methods.VOLUME_DELETE, request)
