import type { ChannelOptions, Client, ClientDuplexStream, Metadata } from "@grpc/grpc-js";
import type { Type } from "protobufjs";

/** A method of Dapr's gRPC API. */
export interface GrpcMethod {
  /** Such as `BulkPublishEventAlpha1`. */
  readonly name: string;
  /** proto3 definitions of the messages `Request` and `Response`. In JavaScript their fields are in camel case. */
  readonly messages: string;
}

/** The status codes that callers tell apart. Naming them here spares callers from loading the library. */
export const grpcStatus = { cancelled: 1, deadlineExceeded: 4, resourceExhausted: 8, unavailable: 14 } as const;

/** The sidecar's `--max-body-size` is the limit that users set, so this is only a bound on memory. */
const messageBytesMax = 128 * 1024 * 1024;

const channelOptions: ChannelOptions = {
  "grpc.max_send_message_length": messageBytesMax,
  "grpc.max_receive_message_length": messageBytesMax,
  // The sidecar is local, whatever `http_proxy` says.
  "grpc.enable_http_proxy": 0,
  // Callers retry, and the library would keep a copy of each message in order to.
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  "grpc.use_local_subchannel_pool": 1,
};

interface Libraries {
  readonly grpc: typeof import("@grpc/grpc-js");
  readonly protobuf: typeof import("protobufjs");
}

interface Codec {
  readonly path: string;
  readonly encode: (request: object) => Buffer;
  readonly decode: (bytes: Buffer) => unknown;
}

/** One connection to the sidecar's gRPC port. The libraries load, and it connects, at the first call. */
export class SidecarGrpc {
  readonly origin: string;
  readonly #apiToken: string | undefined;
  readonly #codecs = new Map<GrpcMethod, Codec>();
  #libraries: Promise<Libraries> | undefined;
  #connection: Connection | undefined;

  constructor(origin: string, apiToken: string | undefined) {
    this.origin = origin;
    this.#apiToken = apiToken;
  }

  /** Rejects with the library's error. Its `code` is a gRPC status, and its message may quote what was sent. */
  async call<Response>(method: GrpcMethod, request: object, timeoutMs: number): Promise<Response> {
    const connection = (this.#connection ??= new Connection(this.origin));
    connection.users++;
    try {
      const libraries = await this.#load();
      const { path, encode, decode } = this.#codec(libraries, method);
      const client = connection.client(libraries);
      const metadata = this.#metadata(libraries);
      return await new Promise<Response>((resolve, reject) => {
        client.makeUnaryRequest(
          path,
          encode,
          decode,
          request,
          metadata,
          { deadline: Date.now() + timeoutMs },
          (error, response) => (error ? reject(error) : resolve(response as Response)),
        );
      });
    } catch (error) {
      this.#dropIfLost(connection, Object(error).code);
      throw error;
    } finally {
      connection.release();
    }
  }

  /** Opens a call that streams both ways. The caller listens for its `error`, and ends or cancels it. */
  async stream<Request extends object, Response>(method: GrpcMethod): Promise<ClientDuplexStream<Request, Response>> {
    const connection = (this.#connection ??= new Connection(this.origin));
    connection.users++;
    try {
      const libraries = await this.#load();
      const { path, encode, decode } = this.#codec(libraries, method);
      return connection
        .client(libraries)
        .makeBidiStreamRequest<Request, Response>(path, encode, decode as () => Response, this.#metadata(libraries))
        .once("error", (error) => this.#dropIfLost(connection, Object(error).code))
        .once("status", () => connection.release());
    } catch (error) {
      connection.release();
      throw error;
    }
  }

  /** Calls in flight finish. A later one connects again. */
  close(): void {
    this.#connection?.release();
    this.#connection = undefined;
  }

  /** The library fails every call while it waits to connect again, for up to two minutes. A new client tries at once. */
  #dropIfLost(connection: Connection, status: unknown): void {
    if (status === grpcStatus.unavailable && connection === this.#connection) this.close();
  }

  #load(): Promise<Libraries> {
    return (this.#libraries ??= Promise.all([import("@grpc/grpc-js"), import("protobufjs")]).then(
      ([grpc, protobuf]) => ({ grpc, protobuf: protobuf.default }),
    ));
  }

  #codec({ protobuf }: Libraries, method: GrpcMethod): Codec {
    let codec = this.#codecs.get(method);
    if (!codec) {
      const { root } = protobuf.parse(`syntax = "proto3"; ${method.messages}`);
      codec = codecOf(method.name, root.lookupType("Request"), root.lookupType("Response"));
      this.#codecs.set(method, codec);
    }
    return codec;
  }

  #metadata({ grpc }: Libraries): Metadata {
    const metadata = new grpc.Metadata();
    if (this.#apiToken !== undefined) metadata.set("dapr-api-token", this.#apiToken);
    return metadata;
  }
}

/** Closing the library's client fails the calls that still wait for it to connect, so the last user closes it. */
class Connection {
  /** Its `SidecarGrpc` until that closes, and each call in flight. */
  users = 1;
  readonly #address: string;
  #client: Client | undefined;

  constructor(origin: string) {
    this.#address = new URL(origin).host;
  }

  client({ grpc }: Libraries): Client {
    return (this.#client ??= new grpc.Client(this.#address, grpc.credentials.createInsecure(), channelOptions));
  }

  release(): void {
    if (--this.users === 0) this.#client?.close();
  }
}

function codecOf(name: string, request: Type, response: Type): Codec {
  return {
    path: `/dapr.proto.runtime.v1.Dapr/${name}`,
    // Under Node, protobufjs writes to a Buffer.
    encode: (message) => request.encode(message).finish() as Buffer,
    decode: (bytes) => response.decode(bytes),
  };
}
