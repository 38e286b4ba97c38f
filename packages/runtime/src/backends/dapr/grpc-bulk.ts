import { type ClientHttp2Session, connect, constants, type IncomingHttpHeaders } from "node:http2";
import { PublishError } from "../../ports/messaging.ts";
import { type BulkRequest, frameBytesMax, writeFrame } from "./bulk-frame.ts";
import { timedOut, unreachable } from "./sidecar.ts";

export interface BulkCall extends BulkRequest {
  readonly timeoutMs: number;
}

const path = "/dapr.proto.runtime.v1.Dapr/BulkPublishEventAlpha1";
const resourceExhausted = "8";
/** The frame around a response that lists no failed entry. */
const emptyResponseBytes = 5;
/** As many as the router has large calls in flight. */
const spareBuffersMax = 4;

/** Raw bulk publish over gRPC, which spares a sidecar the parsing of JSON: about a third of its work. */
export class GrpcBulk {
  readonly #origin: string;
  readonly #headers: Readonly<Record<string, string>>;
  /** V8 counts new buffers toward its next full garbage collection, so they are used again. */
  readonly #spareBuffers: Buffer[] = [];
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
      const buffer = this.#bufferOf(frameBytesMax(call));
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
        if (status === "0" && bytes === emptyResponseBytes) {
          // Only a success shows that no byte of it is still waiting to be sent.
          if (this.#spareBuffers.length < spareBuffersMax) this.#spareBuffers.push(buffer);
          return resolve();
        }
        if (status === "") return fail(unreachable(this.#origin, cause));
        const code = status === resourceExhausted ? "too_large" : "refused";
        fail({ code, message: `The broker ${JSON.stringify(call.broker)} refused (gRPC status ${Number(status)}).` });
      });
      stream.end(writeFrame(buffer, call));
    });
  }

  /** Calls in flight finish. A later one connects again. */
  close(): void {
    this.#session?.close();
  }

  #bufferOf(bytes: number): Buffer {
    const spare = this.#spareBuffers.pop();
    return spare && spare.length >= bytes ? spare : Buffer.allocUnsafeSlow(2 ** Math.ceil(Math.log2(bytes)));
  }

  #connected(): ClientHttp2Session {
    if (this.#session && !this.#session.closed && !this.#session.destroyed) return this.#session;
    // Each call hears of an error through its own stream, and its timer keeps the process alive.
    this.#session = connect(this.#origin, { maxSessionMemory: 256 }).on("error", () => {});
    this.#session.unref();
    return this.#session;
  }
}
