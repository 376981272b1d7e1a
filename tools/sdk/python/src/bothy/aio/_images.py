from collections.abc import Mapping

from .. import _methods as methods
from .._wire import Seconds, duration, escape, pack, unpack
from ..types import Build, EgressPolicy, Image, Resources, Snapshot
from ..v1 import image_pb2 as pb, types_pb2
from ._builds import Blobs, From, begin, source_message
from ._runtime import Iter
from ._session import Session
from ._snapshots import snapshot_id
from ._source import Data


class Images:
    """The first four return the build that makes the image, for `builds.wait`. `image` is a name or a digest."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def pull(self, reference: str, *, name: str = "", project: str = "", platform: str = "") -> Build:
        request = pb.ImageServicePullRequest(project=project, reference=reference, name=name, platform=platform)
        return await begin(self._session, methods.IMAGE_PULL, request)

    async def import_archive(self, archive: Data, *, name: str = "", project: str = "", platform: str = "") -> Build:
        """An OCI archive, or one of `docker save`."""
        blob = await Blobs(self._session).create(archive)
        request = pb.ImageServiceImportRequest(project=project, blob_digest=blob.digest, name=name, platform=platform)
        return await begin(self._session, methods.IMAGE_IMPORT, request)

    async def capture(self, workspace: str, name: str, *, snapshot: str | Snapshot | None = None) -> Build:
        request = pb.ImageServiceCaptureRequest(workspace=workspace, snapshot=snapshot_id(snapshot), name=name)
        return await begin(self._session, methods.IMAGE_CAPTURE, request)

    async def build(self, source: From, name: str, *, project: str = "", file: str = "Dockerfile",
                    args: Mapping[str, str] | None = None, target: str = "", egress: EgressPolicy | None = None,
                    resources: Resources | None = None, no_cache: bool = False,
                    timeout: Seconds | None = None) -> Build:
        """From a Dockerfile. `egress` and `resources` are for each RUN."""
        request = pb.ImageServiceBuildRequest(
            project=project, name=name, file=escape(file), args=args, target=target, no_cache=no_cache,
            egress=pack(egress, types_pb2.EgressPolicy), resources=pack(resources, types_pb2.Resources),
            timeout=duration(timeout), source=await source_message(self._session, source, file))
        return await begin(self._session, methods.IMAGE_BUILD, request)

    async def get(self, image: str, *, project: str = "") -> Image:
        answer = await self._session.call(methods.IMAGE_GET, pb.ImageServiceGetRequest(project=project, image=image))
        return unpack(answer.image, Image)

    def list(self, *, project: str = "", page_size: int = 0) -> Iter[Image]:
        request = pb.ImageServiceListRequest(project=project, page_size=page_size)
        return self._session.pages(methods.IMAGE_LIST, request, "images", Image)

    async def tag(self, image: str, name: str, *, project: str = "", to_project: str = "") -> Image:
        request = pb.ImageServiceTagRequest(project=project, image=image, name=name, to_project=to_project)
        return unpack((await self._session.call(methods.IMAGE_TAG, request)).image, Image)

    async def delete(self, image: str, *, project: str = "") -> None:
        """Removes the name. The layers stay while anything needs them."""
        await self._session.call(methods.IMAGE_DELETE, pb.ImageServiceDeleteRequest(project=project, image=image))
