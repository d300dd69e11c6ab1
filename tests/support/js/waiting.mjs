import { setTimeout as sleep } from "node:timers/promises";

// Polls condition() until it gives something true, and returns that.
export async function waitUntil(condition, timeoutMs = 20_000) {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`waited ${timeoutMs} ms for ${condition}`);
    await sleep(10);
  }
}
