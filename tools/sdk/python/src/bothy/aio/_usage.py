"""Usage, what it costs, and budgets."""

import json
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from datetime import datetime
from decimal import Decimal
from typing import Any

from .. import _methods as methods
from .._wire import Money, When, money, timestamp, unpack, when, word
from ..types import Budget, BudgetPeriod, Cost, UsageFormat, UsagePeriod
from ..v1 import budget_pb2, usage_pb2
from ._runtime import Iter
from ._session import Session


def _span(start_time: When | None, end_time: When | None) -> dict[str, Any]:
    start = {"start_time": timestamp(start_time)} if isinstance(start_time, datetime) else {
        "start_date": when(start_time)}
    end = {"end_time": timestamp(end_time)} if isinstance(end_time, datetime) else {"end_date": when(end_time)}
    return {**start, **end}


class Usage:
    def __init__(self, session: Session) -> None:
        self._session = session

    def export(self, *, workspace: str = "", project: str = "", labels: Mapping[str, str] | None = None,
               api_key: str = "", start_time: When | None = None, end_time: When | None = None, month: str = "",
               invoice: str = "", line: int = 0, period: UsagePeriod | str | None = None,
               group_by: Sequence[str] = (), format: UsageFormat | str | None = None,
               compress: bool = False) -> Iter[bytes]:
        """The pieces of a CSV, JSON Lines or FOCUS file, with one row for each workspace, or group, and period.
        With `compress`, of a .zst file."""
        return self._session.contents(methods.USAGE_EXPORT, usage_pb2.UsageServiceExportRequest(
            workspace=workspace, project=project, labels=labels, api_key=api_key, month=month, invoice=invoice,
            line=line, period=word(UsagePeriod, period), format=word(UsageFormat, format), compress=compress,
            group_by=[group_by] if isinstance(group_by, str) else group_by, **_span(start_time, end_time)), "data")

    async def rows(self, *, workspace: str = "", project: str = "", labels: Mapping[str, str] | None = None,
                   api_key: str = "", start_time: When | None = None, end_time: When | None = None, month: str = "",
                   invoice: str = "", line: int = 0, period: UsagePeriod | str | None = None,
                   group_by: Sequence[str] = ()) -> Iter[dict[str, Any]]:
        """The same rows, by column. A number with a fraction is a Decimal."""
        async with aclosing(self.export(
                workspace=workspace, project=project, labels=labels, api_key=api_key, start_time=start_time,
                end_time=end_time, month=month, invoice=invoice, line=line, period=period, group_by=group_by,
                format="jsonl")) as pieces:
            async for piece in pieces:
                for text in piece.splitlines():
                    yield json.loads(text, parse_float=Decimal)

    async def cost(self, *, workspace: str = "", project: str = "", labels: Mapping[str, str] | None = None,
                   api_key: str = "", start_time: When | None = None, end_time: When | None = None,
                   month: str = "") -> Cost:
        """At list prices. By default, of this month so far."""
        request = usage_pb2.UsageServiceGetCostRequest(workspace=workspace, project=project, labels=labels,
                                                       api_key=api_key, month=month, **_span(start_time, end_time))
        return unpack((await self._session.call(methods.USAGE_GET_COST, request)).cost, Cost)


class Budgets:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def set(self, name: str, amount: Money, *, hard: bool = False, project: str = "", workspace: str = "",
                  labels: Mapping[str, str] | None = None, period: BudgetPeriod | str | None = None,
                  alert_percents: Sequence[int] = ()) -> Budget:
        """Makes it, or replaces the one with that name whole. Once a hard one is spent, what it covers does not run."""
        request = budget_pb2.BudgetServiceSetRequest(
            name=name, amount=money(amount), hard=hard, project=project, workspace=workspace, labels=labels,
            period=word(BudgetPeriod, period), alert_percents=alert_percents)
        return unpack((await self._session.call(methods.BUDGET_SET, request)).budget, Budget)

    def list(self, *, page_size: int = 0) -> Iter[Budget]:
        request = budget_pb2.BudgetServiceListRequest(page_size=page_size)
        return self._session.pages(methods.BUDGET_LIST, request, "budgets", Budget)

    async def delete(self, budget: str) -> None:
        await self._session.call(methods.BUDGET_DELETE, budget_pb2.BudgetServiceDeleteRequest(budget=budget))
