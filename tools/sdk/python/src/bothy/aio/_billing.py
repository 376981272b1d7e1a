"""Plans, accounts, invoices and Stripe."""

import builtins

from .. import _methods as methods
from .._closed import ClosedMonth
from .._wire import Money, When, money, unpack, when
from ..types import Account, Invoice, LateNode, MeterEvent, Plan, Quote, Verification
from ..v1 import account_pb2, invoice_pb2, plan_pb2, stripe_pb2
from ._runtime import Iter
from ._session import Session


class Plans:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(self, source: str) -> Plan:
        """Adds a plan, or its next version, from YAML. It takes the operator's key."""
        request = plan_pb2.PlanServiceCreateRequest(source=source)
        return unpack((await self._session.call(methods.PLAN_CREATE, request)).plan, Plan)

    def list(self, *, page_size: int = 0) -> Iter[Plan]:
        """Every version of each."""
        request = plan_pb2.PlanServiceListRequest(page_size=page_size)
        return self._session.pages(methods.PLAN_LIST, request, "plans", Plan)

    async def compare(self, month: str = "") -> builtins.list[Quote]:
        """The tenant's usage of that month, or of this one so far, under every plan."""
        answer = await self._session.call(methods.PLAN_COMPARE, plan_pb2.PlanServiceCompareRequest(month=month))
        return [unpack(quote, Quote) for quote in answer.quotes]


class Accounts:
    """All but `get` take the operator's key."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def get(self, tenant: str = "") -> Account:
        """By default this client's own."""
        request = account_pb2.AccountServiceGetRequest(tenant=tenant)
        return unpack((await self._session.call(methods.ACCOUNT_GET, request)).account, Account)

    async def update(self, tenant: str, *, legal_name: str | None = None, address: str | None = None,
                     tax_id: str | None = None, stripe_customer_id: str | None = None,
                     time_zone: str | None = None) -> Account:
        """What is None stays as it is, and what is "" is emptied."""
        details = {"legal_name": legal_name, "address": address, "tax_id": tax_id,
                   "stripe_customer_id": stripe_customer_id, "time_zone": time_zone}
        request = account_pb2.AccountServiceUpdateRequest(
            tenant=tenant, clear=[name for name, value in details.items() if value == ""])
        for name, value in details.items():
            setattr(request, name, value or "")
        return unpack((await self._session.call(methods.ACCOUNT_UPDATE, request)).account, Account)

    async def assign_plan(self, tenant: str, plan: str, *, start: When | None = None) -> Account:
        """From now by default. It replaces any assignment that starts then or later."""
        request = account_pb2.AccountServiceAssignPlanRequest(tenant=tenant, plan=plan, start=when(start))
        return unpack((await self._session.call(methods.ACCOUNT_ASSIGN_PLAN, request)).account, Account)

    async def grant_credit(self, tenant: str, name: str, amount: Money, *, last_month: str = "") -> Account:
        request = account_pb2.AccountServiceGrantCreditRequest(tenant=tenant, name=name, amount=money(amount),
                                                               last_month=last_month)
        return unpack((await self._session.call(methods.ACCOUNT_GRANT_CREDIT, request)).account, Account)


class Invoices:
    """`close_month` and `credit` take the operator's key."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def close_month(self, month: str, *, dry_run: bool = False) -> ClosedMonth:
        """Issues the month's invoices. Repeated, it issues those that are missing, and returns them all."""
        request = invoice_pb2.InvoiceServiceCloseRequest(month=month, dry_run=dry_run)

        async def attempt() -> ClosedMonth:
            closed = ClosedMonth()
            with self._session.holding(self._session.open(methods.INVOICE_CLOSE, request, only=True), request) as call:
                while (response := await self._session.receive(call)) is not None:
                    closed.late_nodes.extend(unpack(node, LateNode) for node in response.late_nodes)
                    if response.HasField("invoice"):
                        closed.invoices.append(unpack(response.invoice, Invoice))
            return closed
        return await self._session.repeating(attempt)

    def list(self, *, month: str = "", page_size: int = 0) -> Iter[Invoice]:
        """Invoices and then credit notes, without their lines."""
        request = invoice_pb2.InvoiceServiceListRequest(month=month, page_size=page_size)
        return self._session.pages(methods.INVOICE_LIST, request, "invoices", Invoice)

    async def get(self, invoice: str) -> Invoice:
        request = invoice_pb2.InvoiceServiceGetRequest(invoice=invoice)
        return unpack((await self._session.call(methods.INVOICE_GET, request)).invoice, Invoice)

    async def render(self, invoice: str) -> str:
        """As a page of HTML."""
        request = invoice_pb2.InvoiceServiceRenderRequest(invoice=invoice)
        return (await self._session.call(methods.INVOICE_RENDER, request)).text

    async def summarize(self, month: str) -> str:
        """As CSV, with a total for each currency."""
        request = invoice_pb2.InvoiceServiceSummarizeRequest(month=month)
        return (await self._session.call(methods.INVOICE_SUMMARIZE, request)).text

    async def verify(self, invoice: str) -> Verification:
        """Works it out again from its seconds."""
        request = invoice_pb2.InvoiceServiceVerifyRequest(invoice=invoice)
        answer = await self._session.call(methods.INVOICE_VERIFY, request, takes=None)
        return unpack(answer.verification, Verification)

    async def credit(self, invoice: str, *, reason: str, amount: Money | None = None) -> Invoice:
        """Issues a credit note, by default for all that is left of the invoice."""
        request = invoice_pb2.InvoiceServiceCreditRequest(invoice=invoice, reason=reason,
                                                          amount="" if amount is None else money(amount) or "0")
        return unpack((await self._session.call(methods.INVOICE_CREDIT, request)).credit_note, Invoice)


class Stripe:
    def __init__(self, session: Session) -> None:
        self._session = session

    def list(self, *, month: str = "", only_unsent: bool = False, page_size: int = 0) -> Iter[MeterEvent]:
        """The meter events of that month in UTC, or of this one."""
        request = stripe_pb2.StripeServiceListRequest(month=month, only_unsent=only_unsent, page_size=page_size)
        return self._session.pages(methods.STRIPE_LIST, request, "events", MeterEvent)
