import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { withPage } from "../support/js/browser.mjs";
import { waitUntil } from "../support/js/waiting.mjs";

// Answers one WebSocket with "hi", and then echoes a message of four bytes.
const WEBSOCKET = String.raw`#!/bin/bash
while read -r name value && [ "$name" != $'\r' ]; do
  [ "$name" = Sec-WebSocket-Key: ] && key=$(tr -d '\r' <<<"$value")
done
accept=$(printf %s "$key"258EAFA5-E914-47DA-95CA-C5AB0DC85B11 | sha1sum | cut -c -40 | xxd -r -p | base64)
printf 'HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n'
printf 'Sec-WebSocket-Accept: %s\r\n\r\n\x81\x02hi' "$accept"
frame=$(head -c 10 | xxd -p)
printf '8104%08x' $((0x$(cut -c 5-12 <<<$frame) ^ 0x$(cut -c 13-20 <<<$frame))) | xxd -r -p
cat >/dev/null
`;

const output = async (sandbox, command) => (await sandbox.commands.run(command)).stdout.trim();

async function listed({ Sandbox }, query) {
  const ids = [];
  for (const pages = Sandbox.list({ query, limit: 1 }); pages.hasNext; ) {
    ids.push(...(await pages.nextItems()).map((each) => each.sandboxId));
  }
  return ids;
}

export async function lifeCycle({ e2b, sbx }) {
  const { Sandbox } = e2b;
  const metadata = { "a&b": "50% é=1" };
  const first = await Sandbox.create({ metadata, envs: { WORD: "one" } });
  const process = await first.commands.run("sleep 1000", { background: true, timeoutMs: 0 });
  await process.disconnect();
  await first.files.write("/tmp/file", "kept");
  assert.equal(await sbx.files.exists("/tmp/file"), false);
  await assert.rejects(Sandbox.create("missing"), /no template or snapshot 'missing'/);
  await assert.rejects(sbx.fork(), /501.*take a snapshot/);

  const snapshot = await first.createSnapshot({ name: "named" });
  const [found] = await Sandbox.listSnapshots().nextItems();
  assert.equal(found.snapshotId, snapshot.snapshotId);
  const fork = await Sandbox.create("named", { metadata });
  assert.equal(await Sandbox.deleteSnapshot("named"), true);
  assert.equal(await output(fork, "echo $WORD $(cat /tmp/file); rm /tmp/file"), "one kept");

  await first.pause();
  assert.equal(await first.isRunning(), false);
  assert.deepEqual(await listed(e2b, { metadata }), [fork.sandboxId, first.sandboxId]);
  assert.deepEqual(await listed(e2b, { state: ["paused"] }), [first.sandboxId]);
  const resumed = await Sandbox.connect(first.sandboxId);
  assert.equal((await resumed.getInfo()).state, "running");
  assert.equal(await output(resumed, `kill -0 ${process.pid} && cat /tmp/file`), "kept");
  assert.equal((await resumed.getMetrics()).at(-1).cpuCount, 1);

  const body = new globalThis.FormData();
  body.append("file", new globalThis.Blob(["sent"]), "name");
  await globalThis.fetch(await fork.uploadUrl("/tmp/a b+é"), { method: "POST", body });
  const download = await globalThis.fetch(await fork.downloadUrl("/tmp/a b+é"));
  assert.equal(await download.text(), "sent");

  await fork.setTimeout(1000);
  await waitUntil(async () => !(await fork.isRunning()));
  await resumed.kill();
  assert.deepEqual(await listed(e2b, { metadata }), []);
}

export async function getHost({ sbx }) {
  await sbx.files.write([
    { path: "/tmp/site/index.html", data: "<h1>On loopback</h1>" },
    { path: "/tmp/websocket", data: WEBSOCKET },
  ]);
  await sbx.commands.run("busybox httpd -p 127.0.0.1:8000 -h /tmp/site; chmod +x /tmp/websocket");
  await sbx.commands.run("busybox nc -ll -p 8001 -e /tmp/websocket", { background: true });
  assert.match(execFileSync("curl", ["-sS", sbx.getHost(8000)]).toString(), /On loopback/);

  await withPage(async (page) => {
    await page.goto(`http://${sbx.getHost(8000)}`);
    assert.equal(await page.textContent("h1"), "On loopback");
    const heard = await page.evaluate(
      (host) =>
        new Promise((resolve, reject) => {
          const [socket, messages] = [new globalThis.WebSocket(`ws://${host}`), []];
          socket.onclose = (event) => reject(new Error(`closed with ${event.code}`));
          socket.onmessage = ({ data }) =>
            messages.push(data) === 1 ? socket.send("ping") : resolve(messages);
        }),
      sbx.getHost(8001),
    );
    assert.deepEqual(heard, ["hi", "ping"]);
  });
}
