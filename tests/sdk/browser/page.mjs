// Runs in the page: makes calls with connect-web, from descriptors alone.

import { createFileRegistry, fromBinary, fromJson, toBinary, toJson } from "@bufbuild/protobuf";
import { base64Decode } from "@bufbuild/protobuf/wire";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { createConnectTransport, createGrpcWebTransport } from "@connectrpc/connect-web";

const { AbortController, Blob, fetch, TextDecoder } = globalThis;
const PROTOCOLS = {
  connect: { create: createConnectTransport, type: "connect+proto", success: /^\{\}$/ },
  "grpc-web": { create: createGrpcWebTransport, type: "grpc-web", success: /^grpc-status: ?0\r$/m },
};

const calls = [];
let settings, registry;

export function configure(given) {
  settings = { ...given, ...PROTOCOLS[given.protocol] };
  registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, base64Decode(given.files)));
}

// connect-web has no client streams, since a browser sends a request's body all at once.
async function sendAtOnce(name, method, requests) {
  const response = await fetch(`${settings.baseUrl}/${name}`, {
    method: "POST",
    headers: { ...settings.headers, "Content-Type": `application/${settings.type}` },
    body: new Blob(requests.map((each) => encodeEnvelope(0, toBinary(method.input, each)))),
  });
  const body = new Uint8Array(await response.arrayBuffer());
  const end = 5 + new DataView(body.buffer).getUint32(1);
  const ending = new TextDecoder().decode(body.subarray(end + 5));
  if (!settings.success.test(ending)) throw new Error(new TextDecoder().decode(body));
  return fromBinary(method.output, body.subarray(5, end));
}

async function* responses(name, jsonRequests, signal) {
  const [serviceName, methodName] = name.split("/");
  const service = registry.getService(serviceName);
  const method = service.methods.find((each) => each.name === methodName);
  const requests = jsonRequests.map((each) => fromJson(method.input, each));
  if (method.methodKind === "client_streaming") {
    yield toJson(method.output, await sendAtOnce(name, method, requests));
    return;
  }
  const client = createClient(service, settings.create(settings));
  const result = client[method.localName](requests[0], { headers: settings.headers, signal });
  for await (const each of method.methodKind === "unary" ? [result] : result) {
    yield toJson(method.output, each);
  }
}

export function open(name, requests) {
  const controller = new AbortController();
  return calls.push({ controller, responses: responses(name, requests, controller.signal) }) - 1;
}

export async function next(call) {
  try {
    return await calls[call].responses.next();
  } catch (error) {
    return { code: Code[error.code] ?? "thrown", message: error.rawMessage ?? error.stack };
  }
}

export function close(call) {
  calls[call].controller.abort();
}
