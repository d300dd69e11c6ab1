// Each line of input is ["function", ...arguments], for page.mjs in a browser. Each result is a line.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { URL } from "node:url";

import { withPage } from "../../support/js/browser.mjs";

const MODULES = join(process.env.ENVD_JAVASCRIPT_CLIENTS, "node_modules");
const PACKAGES = ["@bufbuild/protobuf", "@connectrpc/connect", "@connectrpc/connect-web"];

// The packages' own ES modules, unbundled.
function importMap() {
  const imports = {};
  for (const name of PACKAGES) {
    const { exports } = JSON.parse(readFileSync(join(MODULES, name, "package.json")));
    for (const [entry, files] of Object.entries(exports)) {
      imports[join(name, entry)] = join("/modules", name, files.import?.default ?? files.import ?? "");
    }
  }
  return JSON.stringify({ imports });
}

await withPage(async (page) => {
  const path = join(import.meta.dirname, "page.mjs");
  await page.route("**/page.mjs", (route) => route.fulfill({ path }));
  await page.route("**/modules/**", (route) => {
    const file = new URL(route.request().url()).pathname.replace("/modules", MODULES);
    return route.fulfill({ path: file });
  });
  await page.addScriptTag({ type: "importmap", content: importMap() });
  const module = await page.evaluateHandle(() => import("/page.mjs"));
  // While any route is set, Playwright answers preflights itself.
  await page.unrouteAll();

  for await (const line of createInterface({ input: process.stdin })) {
    const result = await module.evaluate((all, [name, ...rest]) => all[name](...rest), JSON.parse(line));
    console.log(JSON.stringify(result ?? null));
  }
});
