// The JavaScript SDK's calls on entries, directories and watches.

import assert from "node:assert/strict";

import { waitUntil } from "../../support/js/waiting.mjs";

export async function makeListRenameAndRemove({ sbx, e2b }) {
  assert.equal(await sbx.files.makeDir("a/b"), true);
  assert.equal(await sbx.files.makeDir("a/b"), false);
  await sbx.commands.run("echo hello > a/b/f; touch -d @1500000000 a/b/f");

  const info = await sbx.files.getInfo("a/b/f");
  assert.deepEqual(
    [info.type, info.size, info.permissions, info.owner, info.modifiedTime],
    ["file", 6, "-rw-r--r--", "user", new Date(1500000000_000)],
  );
  assert.deepEqual((await sbx.files.list("a", { depth: 2 }))[1], info);

  assert.equal((await sbx.files.rename("a", "/tmp/new/a")).path, "/tmp/new/a");
  await assert.rejects(sbx.files.rename("a", "b"), e2b.NotFoundError);
  assert.equal(await sbx.files.exists("/tmp/new/a/b/f"), true);
  assert.equal(await sbx.files.exists("/tmp/new/a/b/f/x"), false);
  await sbx.files.remove("/tmp/new");
  assert.equal(await sbx.files.exists("/tmp/new"), false);
}

export async function watchUntilTheRootGoes({ sbx }) {
  await sbx.commands.run("mkdir -p w/sub");
  const events = [];
  const exit = Promise.withResolvers();
  await sbx.files.watchDir("w", (event) => void events.push(`${event.type} ${event.name}`), {
    recursive: true,
    onExit: exit.resolve,
  });
  await sbx.files.write("w/sub/f", "hello");
  await waitUntil(() => events.includes("write sub/f"));
  await sbx.files.remove("w");
  assert.equal(await exit.promise, undefined);
  assert.deepEqual(events, [
    ...["create sub/f", "chmod sub/f", "write sub/f"],
    ...["remove sub/f", "remove sub", "remove ."],
  ]);
}

export async function aDanglingLinkIsListedAndWatched({ sbx, e2b }) {
  await sbx.files.makeDir("w");
  const first = Promise.withResolvers();
  const handle = await sbx.files.watchDir("w", first.resolve, { includeEntry: true });
  await sbx.commands.run("ln -s nowhere w/link");
  const [link] = await sbx.files.list("w");
  assert.deepEqual([link.type, link.symlinkTarget], [e2b.FileType.SYMLINK, "nowhere"]);
  assert.deepEqual((await first.promise).entry, link);
  await handle.stop();
}
