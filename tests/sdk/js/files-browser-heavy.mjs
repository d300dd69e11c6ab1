// Signed URLs from a page on another origin, which has no token.

import assert from "node:assert/strict";

import { withPage } from "../../support/js/browser.mjs";

export async function uploadAndDownloadUrls({ sbx }) {
  const text = "héllo, wörld\n".repeat(20_000);
  const urls = {
    anyPath: await sbx.uploadUrl(),
    upload: await sbx.uploadUrl("raw é.html", { useSignatureExpiration: 600 }),
    download: await sbx.downloadUrl("from/form é.txt"),
    page: await sbx.downloadUrl("raw é.html"),
  };

  await withPage(async (page) => {
    const seen = await page.evaluate(
      async ({ urls, text }) => {
        const form = new FormData();
        form.append("note", "not a file");
        form.append("file", new Blob([text]), "from/form é.txt");
        const posted = await fetch(urls.anyPath, { method: "POST", body: form });
        const raw = await fetch(urls.upload, {
          method: "POST",
          headers: { "Content-Type": "application/octet-stream", "X-Metadata-From": "a page" },
          body: "<title>wörld</title>",
        });
        const part = await fetch(urls.download, { headers: { Range: "bytes=0-2" } });
        return {
          form: (await posted.json()).map((each) => each.path),
          metadata: (await raw.json())[0].metadata,
          part: await part.text(),
          isWhole: (await (await fetch(urls.download)).text()) === text,
          wrongSignature: (await fetch(urls.upload)).status,
        };
      },
      { urls, text },
    );
    assert.deepEqual(seen, {
      form: ["/home/user/from/form é.txt"],
      metadata: { from: "a page" },
      part: "hé",
      isWhole: true,
      wrongSignature: 401,
    });

    await page.goto(urls.page);
    assert.equal(await page.title(), "wörld");
  });
  assert.equal(await sbx.files.read("from/form é.txt"), text);
}
