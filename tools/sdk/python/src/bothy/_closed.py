"""What closing a month gives."""

import dataclasses

from .types import Invoice, LateNode


@dataclasses.dataclass(frozen=True)
class ClosedMonth:
    invoices: list[Invoice] = dataclasses.field(default_factory=list)
    late_nodes: list[LateNode] = dataclasses.field(default_factory=list)
    "They may hold usage of the month, which will be a correction in the next."
