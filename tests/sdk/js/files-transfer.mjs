// Reading and writing files through the JavaScript SDK.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";

const TEXT = "héllo, wörld\r\n".repeat(20_000);
const NOISE = new Uint8Array(randomBytes(700_000));

const bytesOf = async (body) => new Uint8Array(await new Response(body).arrayBuffer());

export async function textBytesAndStreams({ sbx, e2b }) {
  const info = await sbx.files.write("d/é 1+1.txt", TEXT);
  assert.equal(info.path, "/home/user/d/é 1+1.txt");
  assert.equal(await sbx.files.read(info.path), TEXT);

  for (const bytes of [NOISE, new Uint8Array(0)]) {
    for (const data of [bytes.buffer, new Blob([bytes]), new Blob([bytes]).stream()]) {
      await sbx.files.write("bytes", "old");
      await sbx.files.write("bytes", data);
      for (const format of ["bytes", "blob", "stream"]) {
        const read = await bytesOf(await sbx.files.read("bytes", { format }));
        assert.equal(Buffer.compare(read, bytes), 0);
      }
    }
  }

  await assert.rejects(sbx.files.read("/missing"), e2b.NotFoundError);
  await assert.rejects(sbx.files.write("d", TEXT), e2b.InvalidArgumentError);
}

// The SDK does not take the error for the answer if the connection closes while it is sending.
export async function aLargeUploadHearsWhyItFailed({ sbx, e2b }) {
  await sbx.commands.run("mkdir /disk && mount -n -t tmpfs -o size=1m small /disk", {
    user: "root",
  });
  const large = new ArrayBuffer(64 << 20);
  await assert.rejects(sbx.files.write("/disk/f", large), e2b.NotEnoughSpaceError);
}

export async function manyFilesWithGzipAndMetadata({ sbx }) {
  const files = Array.from({ length: 30 }, (_, number) => ({
    path: `many/${number} é`,
    data: TEXT.slice(0, number ** 3),
  }));
  for (const options of [{}, { gzip: true }, { useOctetStream: true }]) {
    const metadata = { options: JSON.stringify(options) };
    const written = await sbx.files.writeFiles(files, { metadata, ...options });
    assert.deepEqual(
      written.map((each) => [each.path, each.metadata]),
      files.map((each) => [`/home/user/${each.path}`, metadata]),
    );
    assert.deepEqual((await sbx.files.getInfo(files[29].path)).metadata, metadata);
    assert.equal(await sbx.files.read(files[29].path, { gzip: true }), files[29].data);
  }
}
