import { PublishError } from "../../ports/messaging.ts";
import { timedOut, unreachable } from "./sidecar.ts";
import { type GrpcMethod, grpcStatus, SidecarGrpc } from "./sidecar-grpc.ts";

type Metadata = Readonly<Record<string, string>>;

/** The same in Dapr's HTTP and gRPC APIs. */
export interface BulkEntry {
  readonly entryId: string;
  readonly event: string;
  readonly contentType: string;
  readonly metadata: Metadata | undefined;
}

export interface BulkRequest {
  readonly pubsubName: string;
  readonly topic: string;
  readonly entries: readonly BulkEntry[];
  readonly metadata: Metadata;
}

/** Dapr declares `event` as bytes. A string is the same on the wire, and saves a copy of each message. */
const bulkPublish: GrpcMethod = {
  name: "BulkPublishEventAlpha1",
  messages: `
    message Request { string pubsub_name = 1; string topic = 2; repeated Entry entries = 3; map<string, string> metadata = 4; }
    message Entry { string entry_id = 1; string event = 2; string content_type = 3; map<string, string> metadata = 4; }
    message Response { repeated FailedEntry failed_entries = 1; }
    message FailedEntry { string entry_id = 1; }`,
};

/** Bulk publish over gRPC, which spares a sidecar the parsing of JSON: about a third of its work. */
export class GrpcBulk {
  readonly #grpc: SidecarGrpc;

  constructor(origin: string, apiToken: string | undefined) {
    this.#grpc = new SidecarGrpc(origin, apiToken);
  }

  /** Resolves with the IDs of the entries that failed. Dapr 1.14 lists none, and fails the whole call instead. */
  async send(request: BulkRequest, timeoutMs: number): Promise<string[]> {
    try {
      const response = await this.#grpc.call<{ failedEntries: { entryId: string }[] }>(bulkPublish, request, timeoutMs);
      return response.failedEntries.map(({ entryId }) => entryId);
    } catch (error) {
      const status = Number(Object(error).code);
      const { code, message } = this.#failure(status, request.pubsubName, timeoutMs);
      throw new PublishError(code, message);
    }
  }

  /** Calls in flight finish. A later one connects again. */
  close(): void {
    this.#grpc.close();
  }

  #failure(status: number, broker: string, timeoutMs: number): Pick<PublishError, "code" | "message"> {
    switch (status) {
      case grpcStatus.deadlineExceeded:
        return timedOut(timeoutMs);
      case grpcStatus.unavailable:
      case grpcStatus.cancelled:
        return unreachable(this.#grpc.origin, `gRPC status ${status}`);
      case grpcStatus.resourceExhausted:
        return { code: "too_large", message: "The call is over the Dapr sidecar's --max-body-size." };
      default:
        return { code: "refused", message: `The broker ${JSON.stringify(broker)} refused (gRPC status ${status}).` };
    }
  }
}
