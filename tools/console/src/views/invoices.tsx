import { useContext } from "preact/hooks";
import type { Party } from "sdk/generated/types.js";
import { collect } from "../api/client.js";
import { download } from "../api/download.js";
import { CallerContext, ONCE, useLoad } from "../api/load.js";
import { MINUTE, moment } from "../format.js";
import { href } from "../router.js";
import { Action, Choice } from "../ui/form.js";
import { Empty, Facts, Loaded, Page, Section } from "../ui/parts.js";
import { Table } from "../ui/table.js";

// An invoice's figures are shown as they were issued, and never pass through a float.
const textOf = ({ text }: { text: string }): string => text;
const partyOf = (party?: Party) =>
  party?.legalName && (
    <span class="prose">{[party.legalName, party.address.trim(), party.taxId].filter(Boolean).join("\n")}</span>
  );

export function Invoices() {
  const load = useLoad(
    async (api) =>
      (await collect(api.invoice.list())).reverse().sort((one, other) => other.month.localeCompare(one.month)),
    [],
    MINUTE,
  );
  const months = Object.fromEntries((load.value ?? []).map(({ month }) => [month, month])),
    isEveryTenant = useContext(CallerContext).tenant === "";
  const summary = (
    <Action
      label="Download a month"
      ask="A month's invoices, as CSV"
      run={async (api, field) =>
        download(`invoices-${field("month")}.csv`, [await api.invoice.summarize({ month: field("month") })], textOf)
      }
    >
      <Choice label="Month" name="month" options={months} />
    </Action>
  );
  return (
    <Page title="Invoices" actions={Boolean(load.value?.length) && summary}>
      <Loaded load={load}>
        {(rows) => (
          <Table
            label="Invoices"
            rows={rows}
            empty={<Empty title="No invoices yet">They are issued when the operator closes a month.</Empty>}
            columns={[
              { name: "Number", is: "wide", cell: ({ number }) => <a href={href(["invoices", number])}>{number}</a> },
              isEveryTenant && { name: "Tenant", cell: (row) => row.tenant },
              { name: "Month", cell: (row) => row.month },
              { name: "Issued", is: "minor", cell: (row) => row.issueTime && moment(row.issueTime) },
              { name: "Total", is: "number", cell: (row) => `${row.total} ${row.currency}` },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}

export function InvoicePage({ id: invoice }: { id: string }) {
  const load = useLoad((api) => api.invoice.get({ invoice }), [invoice], ONCE),
    found = load.value?.invoice;
  const actions = found && (
    <>
      {!found.creditedInvoice && (
        <Action
          label="Download its usage"
          run={(api) => download(`${invoice}.csv`, api.usage.export({ invoice, period: "hour" }), (part) => part.data)}
        />
      )}
      <Action
        label="Download"
        look="primary"
        run={async (api) => download(`${invoice}.html`, [await api.invoice.render({ invoice })], textOf)}
      />
    </>
  );
  return (
    <Page title={invoice} back={["Invoices", href(["invoices"])]} actions={actions}>
      <Loaded load={load}>
        {({ invoice: { tenant, month, timeZone, issuer, customer, lines, total, currency, creditedInvoice } }) => (
          <>
            <div class="card">
              <Facts
                of={{
                  Total: (
                    <>
                      <strong>
                        {total} {currency}
                      </strong>
                      , tax excluded
                    </>
                  ),
                  Month: `${month} (${timeZone})`,
                  From: partyOf(issuer),
                  To: partyOf(customer) || tenant,
                  Credits: creditedInvoice,
                }}
              />
            </div>
            <Section title="Lines">
              <Table
                label="Lines"
                rows={lines}
                empty={<Empty title="Nothing was charged" />}
                columns={[
                  { name: "Description", is: "wide", cell: (row) => row.description },
                  { name: "Quantity", is: "number minor", cell: (row) => `${row.quantity} ${row.unit}` },
                  { name: "Price", is: "number minor", cell: (row) => row.unitPrice },
                  { name: "Amount", is: "number", cell: (row) => row.amount },
                ]}
              />
            </Section>
          </>
        )}
      </Loaded>
    </Page>
  );
}
