// The JavaScript SDK's commands and pty calls.

import assert from "node:assert/strict";

import { waitUntil } from "../../support/js/waiting.mjs";

export async function commands({ sbx, e2b }) {
  const result = await sbx.commands.run("echo $GREETING $(id -un) $PWD; echo é >/dev/stderr", {
    envs: { GREETING: "hello" },
    cwd: "/tmp",
  });
  assert.deepEqual([result.stdout, result.stderr], ["hello user /tmp\n", "é\n"]);
  await assert.rejects(sbx.commands.run("exit 3"), { exitCode: 3 });
  await assert.rejects(sbx.commands.run("sleep 99", { timeoutMs: 300 }), e2b.TimeoutError);
  await waitUntil(async () => (await sbx.commands.list()).length === 0);

  const sleeper = await sbx.commands.run("sleep 99 & wait", { background: true });
  assert.equal((await sbx.commands.list())[0].pid, sleeper.pid);
  assert.equal(await sbx.commands.kill(sleeper.pid), true);
  await assert.rejects(sleeper.wait(), { exitCode: -1, error: "signal: killed" });
  assert.equal(await sleeper.kill(), false);

  const first = await sbx.commands.run("tac", { background: true, stdin: true });
  await sbx.commands.sendStdin(first.pid, "one\n");
  await first.disconnect();
  const second = await sbx.commands.connect(first.pid);
  await sbx.commands.sendStdin(first.pid, "two\n");
  await sbx.commands.closeStdin(first.pid);
  assert.equal((await second.wait()).stdout, "two\none\n");
}

export async function terminal({ sbx }) {
  let screen = "";
  const onData = (data) => (screen += Buffer.from(data));
  const first = await sbx.pty.create({ cols: 80, rows: 24, onData });
  const type = (keys) => sbx.pty.sendInput(first.pid, Buffer.from(keys));
  await type("stty size\r");
  await waitUntil(() => screen.includes("24 80"));
  await first.disconnect();

  const second = await sbx.pty.connect(first.pid, { onData });
  await sbx.pty.resize(first.pid, { cols: 132, rows: 50 });
  await type("stty size\r");
  await waitUntil(() => screen.includes("50 132"));
  assert.equal(await sbx.pty.kill(first.pid), true);
  await assert.rejects(second.wait(), { error: "signal: killed" });
}

export async function killsAndSetsid({ sbx }) {
  const count = async (command) => Number((await sbx.commands.run(`${command} || true`)).stdout);
  await assert.rejects(sbx.commands.run("setsid sh -c 'exit 7'"), { exitCode: 7 });
  const job = await sbx.commands.run("cd /tmp; timeout 100 sleep 99; echo done", {
    background: true,
  });
  await waitUntil(async () => (await count("pgrep -cx sleep")) === 1);
  await job.kill();
  await waitUntil(async () => (await count("pgrep -cx sleep")) === 0);
}

export async function longScriptsAndSessions({ sbx }) {
  const envs = { ENVD_SESSION: "build" };
  const content = "a line with 'quotes' and $dollars\n".repeat(30000);
  await sbx.commands.run(`cd /tmp; export NAME=big; cat >big <<'END'\n${content}END`, { envs });
  assert.equal((await sbx.commands.run("cat $NAME", { envs })).stdout, content);
}

export async function repaintAfterReconnecting({ sbx }) {
  let screen = "";
  const onData = (data) => (screen += Buffer.from(data));
  await sbx.files.write("note", "words on the screen\n");
  const first = await sbx.pty.create({ cols: 80, rows: 24, onData });
  await sbx.pty.sendInput(first.pid, Buffer.from("vim.tiny note\r"));
  await waitUntil(() => screen.includes("words on the screen"));
  await first.disconnect();

  screen = "";
  const second = await sbx.pty.connect(first.pid, { onData });
  await sbx.pty.resize(first.pid, { cols: 80, rows: 24 });
  await waitUntil(() => screen.includes("words on the screen"));
  await second.disconnect();
}
