import { connect } from "node:http2";
import { httpPost, Wire } from "./wire.ts";

/** One way to get ready-made messages into a sidecar. All of them publish raw. */
export interface Way {
  /** "pipelined" is HTTP that writes all of a connection's requests before it reads an answer. */
  readonly transport: "HTTP" | "pipelined" | "gRPC";
  readonly inFlight: number;
  readonly messagesPerCall: number;
}

export interface Load {
  readonly httpPort: number;
  readonly grpcPort: number;
  readonly broker: string;
  /** One event's deliveries. */
  readonly inboxes: readonly { readonly topic: string; readonly messages: readonly string[] }[];
}

export interface Ceiling {
  /** Resolves once the broker has the whole load. */
  readonly send: () => Promise<unknown>;
  close(): void;
}

interface Call {
  readonly broker: string;
  readonly topic: string;
  readonly messages: readonly string[];
}

/** Makes every byte beforehand, so that sending is only writing them. */
export function ceiling({ httpPort, grpcPort, broker, inboxes }: Load, way: Way): Ceiling {
  const calls = inboxes.flatMap(({ topic, messages }) =>
    chunks(messages, way.messagesPerCall).map((part) => ({ broker, topic, messages: part })),
  );
  if (way.transport === "gRPC") return overGrpc(grpcPort, calls, way.inFlight);
  const depth = way.transport === "pipelined" ? Math.ceil(calls.length / way.inFlight) : 1;
  const writes = chunks(calls.map(httpRequest), depth).map((all) => ({ bytes: Buffer.concat(all), count: all.length }));
  const wires = writes.slice(0, way.inFlight).map(() => new Wire(httpPort));
  return {
    send: () => share(writes, wires, ({ bytes, count }, wire) => wire.send(bytes, count)),
    close() {
      for (const wire of wires) wire.close();
    },
  };
}

function httpRequest({ broker, topic, messages }: Call): Buffer {
  const target = `${broker}/${topic}?metadata.rawPayload=true`;
  if (messages.length === 1) return httpPost(`/v1.0/publish/${target}`, messages.join(""));
  const entries = messages.map((event, index) => ({ entryId: `${index}`, event, contentType: "text/plain" }));
  return httpPost(`/v1.0-alpha1/publish/bulk/${target}`, JSON.stringify(entries));
}

function overGrpc(port: number, calls: readonly Call[], inFlight: number): Ceiling {
  const session = connect(`http://127.0.0.1:${port}`, { maxSessionMemory: 1_000 });
  const requests = calls.map(grpcRequest);
  const lanes = requests.slice(0, inFlight);
  const call = ({ method, bytes }: GrpcRequest): Promise<void> =>
    new Promise((resolve, reject) => {
      const path = `/dapr.proto.runtime.v1.Dapr/${method}`;
      const stream = session.request({ ":method": "POST", ":path": path, "content-type": "application/grpc" });
      // A call that fails says so in its first headers, and the caller counts what reached the broker.
      stream.on("response", (headers) => headers["grpc-status"] && reject(new Error(String(headers["grpc-message"]))));
      stream.on("error", reject).on("close", resolve).resume().end(bytes);
    });
  return { send: () => share(requests, lanes, call), close: () => session.destroy() };
}

interface GrpcRequest {
  readonly method: string;
  readonly bytes: Buffer;
}

/** Dapr's `PublishEventRequest` or `BulkPublishRequest`, framed. */
function grpcRequest({ broker, topic, messages }: Call): GrpcRequest {
  const raw = [field(1, "rawPayload"), field(2, "true")];
  const entry = (event: string, index: number): Buffer =>
    field(3, [field(1, `${index}`), field(2, event), field(3, "text/plain")]);
  const [method, rest] =
    messages.length === 1
      ? ["PublishEvent", [field(3, messages.join("")), field(4, "application/json"), field(5, raw)]]
      : ["BulkPublishEventAlpha1", [...messages.map(entry), field(4, raw)]];
  const bytes = Buffer.concat([Buffer.alloc(5), field(1, broker), field(2, topic), ...rest]);
  bytes.writeUInt32BE(bytes.length - 5, 1);
  return { method, bytes };
}

/** A length-delimited protobuf field. */
function field(number: number, content: string | readonly Buffer[]): Buffer {
  const bytes = typeof content === "string" ? Buffer.from(content) : Buffer.concat(content);
  const head = [(number << 3) | 2];
  let length = bytes.length;
  for (; length > 127; length >>= 7) head.push((length & 127) | 128);
  return Buffer.concat([Buffer.from([...head, length]), bytes]);
}

/** Each worker takes the next item when it is free. */
function share<Item, Worker>(
  items: readonly Item[],
  workers: readonly Worker[],
  work: (item: Item, worker: Worker) => Promise<unknown>,
): Promise<unknown> {
  const waiting = items.values();
  return Promise.all(
    workers.map(async (worker) => {
      for (const item of waiting) await work(item, worker);
    }),
  );
}

function chunks<Item>(items: readonly Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}
