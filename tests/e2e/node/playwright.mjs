// playwright.mjs DEVTOOLS_URL PAGE_URL: clicks the page's button, and prints what its socket answered.
import { chromium } from "playwright-core";

const browser = await chromium.connectOverCDP(process.argv[2]);
const page = await (await browser.newContext()).newPage();
await page.goto(process.argv[3]);
await page.click("button");
console.log(await page.locator("output:not(:empty)").textContent());
await browser.close();
