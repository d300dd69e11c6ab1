// The daemon's main job, as an agent does it: upload a project, build it, run it, fetch it.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { waitUntil } from "../../support/js/waiting.mjs";

const PROJECT = join(import.meta.dirname, "../project");
const PRIMES = "2\n3\n5\n7\n11\n13\n17\n19\n";

export async function buildRunAndDownload({ sbx }) {
  const sources = readdirSync(PROJECT).map((name) => ({
    path: `app/${name}`,
    data: readFileSync(join(PROJECT, name), "utf8"),
  }));
  await sbx.files.write(sources);
  await sbx.commands.run("make", { cwd: "app" });

  // The program waits for input, so output that has arrived by then was streamed.
  const program = await sbx.commands.run("app/primes", { background: true, stdin: true });
  await waitUntil(() => program.stdout === PRIMES);
  await sbx.commands.sendStdin(program.pid, "\n");
  await assert.rejects(program.wait(), { exitCode: 8, stdout: PRIMES, stderr: "found 8\n" });

  const binary = await sbx.files.read("app/primes", { format: "bytes" });
  const digest = createHash("sha256").update(binary).digest("hex");
  assert.equal((await sbx.commands.run("sha256sum <app/primes")).stdout, `${digest}  -\n`);
}
