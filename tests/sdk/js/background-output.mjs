// The JavaScript SDK reads a background command's output whenever its program is not busy.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import process from "node:process";

// Blocks this process's event loop, as a synchronous step of an agent does, until a port answers.
function blockUntilListening(port) {
  const poll = `(function dial() {
    require("net").connect(${port}, "127.0.0.1", () => process.exit(0))
      .on("error", () => setTimeout(dial, 50));
  })()`;
  execFileSync(process.execPath, ["-e", poll], { timeout: 30000 });
}

export async function aBusyProgramDoesNotHoldUpItsServer({ sbx }) {
  await sbx.commands.run("mkdir /home/disk && mount --bind /home/disk /var/tmp", { user: "root" });
  const lines = 250000;
  const listen = "import socket; socket.create_server(('127.0.0.1', 3000)).accept()";
  const server = await sbx.commands.run(`seq -f 'é%61.0f' ${lines}; python3 -c "${listen}"`, {
    background: true,
  });
  blockUntilListening(3000);
  const expected = Array.from({ length: lines }, (_, i) => `é${String(i + 1).padStart(61)}\n`);
  assert.ok((await server.wait()).stdout === expected.join(""));
}
