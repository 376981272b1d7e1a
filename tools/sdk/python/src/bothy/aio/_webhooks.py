from collections.abc import Sequence

from .. import _methods as methods
from .._retry import Repeat
from .._wire import escape_all, unpack
from ..types import NewWebhook, Webhook
from ..v1 import webhook_pb2 as pb
from ._runtime import Iter
from ._session import Session


class Webhooks:
    """A tenant's; or with `Client.as_operator`, those that get every tenant's events and the nodes'."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, name: str, url: str, *, types: Sequence[str] = ()) -> NewWebhook:
        """`types` are such as "workspace.lost" or "budget.*". Its secret cannot be read again."""
        request = pb.WebhookServiceCreateRequest(name=name, url=url, types=escape_all(types))
        return unpack(await self._session.call(methods.WEBHOOK_CREATE, request, repeat=Repeat.WHILE_KEY_HOLDS),
                      NewWebhook)

    def list(self, *, page_size: int = 0) -> Iter[Webhook]:
        request = pb.WebhookServiceListRequest(page_size=page_size)
        return self._session.pages(methods.WEBHOOK_LIST, request, "webhooks", Webhook)

    async def delete(self, webhook: str) -> None:
        await self._session.call(methods.WEBHOOK_DELETE, pb.WebhookServiceDeleteRequest(webhook=webhook))
