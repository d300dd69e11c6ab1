// usage: run-scenario.mjs PACKAGE FILE NAME
// Calls one of a file's exports with a new sandbox from that package's SDK.

import process from "node:process";
import { pathToFileURL } from "node:url";

import { loadClient } from "./clients.mjs";

const [sdk, file, name] = process.argv.slice(2);
const e2b = loadClient(sdk);
const scenarios = await import(pathToFileURL(file));

await scenarios[name]({ e2b, sbx: await e2b.Sandbox.create() });
// Streams that the scenario left open would keep Node waiting.
process.exit(0);
