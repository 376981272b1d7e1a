/* InvoiceService. */
#pragma once

#include "billing/job.h"

call_handler_fn api_invoice_close; /* It seals the month on the loop, and then becomes a job. */
job_fn api_invoice_list, api_invoice_get, api_invoice_render, api_invoice_summarize, api_invoice_verify,
    api_invoice_credit;
