// usage: node chat.mjs ADDRESS PORT
// Echoes each short WebSocket message, and tells the readers of /events about it.

import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import process from "node:process";

const HANDSHAKE_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const readers = [];

const server = createServer((request, response) => {
  if (request.url !== "/events") return response.end(`Node at ${request.headers.host}`);
  response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
  readers.push(response);
});

server.on("upgrade", (request, socket) => {
  const key = request.headers["sec-websocket-key"] + HANDSHAKE_SUFFIX;
  socket.write(
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
      `Sec-WebSocket-Accept: ${createHash("sha1").update(key).digest("base64")}\r\n\r\n`,
  );
  socket.on("data", (frame) => {
    const text = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
    socket.write(Buffer.from([0x81, text.length, ...text]));
    for (const reader of readers) reader.write(`data: ${text}\n\n`);
  });
});

server.listen(Number(process.argv[3]), process.argv[2], () => console.log("listening"));
