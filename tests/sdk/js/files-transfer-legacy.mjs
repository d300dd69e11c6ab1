// Reading and writing files through the 1.x JavaScript SDK.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";

export async function textBytesStreamsAndUrls({ sbx, e2b }) {
  const text = "héllo, wörld\n".repeat(20_000);
  const noise = randomBytes(700_000);
  const written = await sbx.files.write([
    { path: "d/é.txt", data: text },
    { path: "d/noise", data: new Blob([noise]) },
  ]);
  assert.deepEqual(written, [
    { name: "é.txt", path: "/home/user/d/é.txt", type: "file" },
    { name: "noise", path: "/home/user/d/noise", type: "file" },
  ]);
  assert.equal(await sbx.files.read("d/é.txt"), text);
  for (const format of ["bytes", "blob", "stream"]) {
    const read = await new Response(await sbx.files.read("d/noise", { format })).arrayBuffer();
    assert.ok(noise.equals(Buffer.from(read)));
  }
  await sbx.files.write("d/noise", "");
  assert.equal(await sbx.files.read("d/noise"), "");
  await assert.rejects(sbx.files.read("/missing"), e2b.NotFoundError);

  const body = new FormData();
  body.append("file", new Blob([text]));
  assert.equal((await fetch(await sbx.uploadUrl("by-url"), { method: "POST", body })).status, 200);
  assert.equal(await (await fetch(await sbx.downloadUrl("by-url"))).text(), text);
}
