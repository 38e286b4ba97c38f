import { type ClientHttp2Session, connect, constants, type IncomingHttpHeaders } from "node:http2";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { PublishError } from "../../ports/messaging.ts";
import { timedOut, unreachable } from "./sidecar.ts";

export interface BulkCall {
  readonly broker: string;
  readonly topic: string;
  readonly messages: readonly string[];
  readonly timeoutMs: number;
}

const path = "/dapr.proto.runtime.v1.Dapr/BulkPublishEventAlpha1";
const resourceExhausted = "8";
/** The frame around a response that lists no failed entry. */
const emptyResponseBytes = 5;

/** Raw bulk publish over gRPC, which spares a sidecar the parsing of JSON: about a third of its work. */
export class GrpcBulk {
  readonly #origin: string;
  readonly #headers: Readonly<Record<string, string>>;
  #session: ClientHttp2Session | undefined;

  constructor(origin: string, apiToken: string | undefined) {
    this.#origin = origin;
    const token: Record<string, string> = apiToken === undefined ? {} : { "dapr-api-token": apiToken };
    this.#headers = { ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers", ...token };
  }

  /** Rejects with a `PublishError` if any message failed: Dapr 1.14 does not say which over gRPC. */
  send(call: BulkCall): Promise<void> {
    return new Promise((resolve, reject) => {
      const fail = ({ code, message }: { code: PublishError["code"]; message: string }): void =>
        reject(new PublishError(code, message));
      const stream = this.#connected().request(this.#headers);
      const timer = setTimeout(() => {
        fail(timedOut(call.timeoutMs));
        stream.close(constants.NGHTTP2_CANCEL);
      }, call.timeoutMs);
      let [status, bytes, cause] = ["", 0, "closed"];
      const readStatus = (headers: IncomingHttpHeaders): void => void (status ||= String(headers["grpc-status"] ?? ""));
      stream.on("response", readStatus).on("trailers", readStatus);
      stream.on("data", (chunk: Buffer) => (bytes += chunk.length));
      stream.on("error", (error: NodeJS.ErrnoException) => (cause = error.code ?? error.name));
      stream.on("close", () => {
        clearTimeout(timer);
        if (status === "0" && bytes === emptyResponseBytes) return resolve();
        if (status === "") return fail(unreachable(this.#origin, cause));
        const code = status === resourceExhausted ? "too_large" : "refused";
        fail({ code, message: `The broker ${JSON.stringify(call.broker)} refused (gRPC status ${Number(status)}).` });
      });
      stream.end(framedRequest(call));
    });
  }

  /** Calls in flight finish. A later one connects again. */
  close(): void {
    this.#session?.close();
  }

  #connected(): ClientHttp2Session {
    if (this.#session && !this.#session.closed && !this.#session.destroyed) return this.#session;
    // Each call hears of an error through its own stream, and its timer keeps the process alive.
    this.#session = connect(this.#origin, { maxSessionMemory: 256 }).on("error", () => {});
    this.#session.unref();
    return this.#session;
  }
}

/** Dapr's `BulkPublishRequest`. */
function framedRequest({ broker, topic, messages }: BulkCall): Buffer {
  const writer = new BinaryWriter().raw(new Uint8Array(5));
  const field = (number: number): BinaryWriter => writer.tag(number, WireType.LengthDelimited);
  const nested = (number: number, texts: readonly string[]): void => {
    field(number).fork();
    for (const [index, text] of texts.entries()) field(index + 1).string(text);
    writer.join();
  };
  field(1).string(broker);
  field(2).string(topic);
  for (const [index, message] of messages.entries()) nested(3, [`${index}`, message, "text/plain"]);
  nested(4, ["rawPayload", "true"]);
  const { buffer, byteOffset, length } = writer.finish();
  const frame = Buffer.from(buffer, byteOffset, length);
  frame.writeUInt32BE(length - 5, 1);
  return frame;
}
