// A page in headless Chromium, on an origin other than the daemon's.

import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { delimiter, join } from "node:path";
import process from "node:process";

import { loadClient } from "./clients.mjs";

function findChromium() {
  const candidates = process.env.PATH.split(delimiter).map((each) => join(each, "chromium"));
  const found = candidates.find((each) => existsSync(each));
  if (!found) throw new Error("chromium is not on PATH: run scripts/setup");
  return found;
}

// Returns use(page), where page is a blank Playwright page.
export async function withPage(use) {
  const browser = await loadClient("playwright-core").chromium.launch({
    executablePath: findChromium(),
    args: ["--disable-gpu", "--disable-quic"],
  });
  const site = createServer((_, response) => {
    response.setHeader("Content-Type", "text/html");
    response.end("<!doctype html><title>envd</title>");
  });
  try {
    await once(site.listen(0, "127.0.0.1"), "listening");
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${site.address().port}/`);
    return await use(page);
  } finally {
    await browser.close();
    site.close();
  }
}
