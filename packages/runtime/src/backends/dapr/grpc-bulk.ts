import { type ClientHttp2Session, connect, constants, type IncomingHttpHeaders } from "node:http2";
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

/** A field's tag, and its length as a varint padded to four bytes, which can be filled in afterwards. */
const fieldHeadBytes = 5;
/** More than an entry's four heads, its ID and its content type. */
const entryOverheadBytes = 48;

/** Dapr's `BulkPublishRequest`, written in place so that each message is copied once. */
function framedRequest({ broker, topic, messages }: BulkCall): Buffer {
  const texts = [broker, topic, ...messages];
  const frame = Buffer.allocUnsafe(texts.reduce((sum, text) => sum + Buffer.byteLength(text) + entryOverheadBytes, 0));
  let end = 5;
  function field(number: number, content: string | readonly string[]): void {
    const start = end;
    end += fieldHeadBytes;
    if (typeof content === "string") end += frame.write(content, end);
    else for (let index = 0; index < content.length; index++) field(index + 1, content[index] as string);
    const length = end - start - fieldHeadBytes;
    frame[start] = (number << 3) | 2;
    for (let byte = 0; byte < 4; byte++)
      frame[start + 1 + byte] = ((length >> (7 * byte)) & 127) | (byte < 3 ? 128 : 0);
  }
  field(1, broker);
  field(2, topic);
  for (const [index, message] of messages.entries()) field(3, [`${index}`, message, "text/plain"]);
  field(4, ["rawPayload", "true"]);
  frame[0] = 0;
  frame.writeUInt32BE(end - 5, 1);
  return frame.subarray(0, end);
}
