import { join } from "node:path";
import { promisify } from "node:util";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import type { Scope } from "./scope.ts";

const service = "dapr.proto.components.v1.PubSub";

const { root } = protobuf.parse(`syntax = "proto3";
  message Empty {}
  message Features { repeated string features = 1; }
  message Publish { string data = 1; string topic = 3; map<string, string> metadata = 4; }
  message BulkPublish { repeated Entry entries = 1; string topic = 3; map<string, string> metadata = 4; }
  message Entry { string event = 2; map<string, string> metadata = 4; }
  message Reflection { ServiceList list = 6; }
  message ServiceList { repeated Service services = 1; }
  message Service { string name = 1; }`);

/** What a sidecar handed to its component. A single publish is a call of one message. */
export interface BrokerCall {
  readonly topic: string;
  readonly metadata: Record<string, string>;
  readonly entries: readonly { readonly event: string; readonly metadata?: Record<string, string> }[];
}

export interface PluggableBroker {
  /** Those that it took. */
  readonly calls: BrokerCall[];
  takes(call: BrokerCall): boolean;
}

/**
 * Stands in for the component of a broker that cannot run here, behind a real sidecar. A sidecar whose
 * `DAPR_COMPONENTS_SOCKETS_FOLDER` is `directory` knows it as the type `pubsub.<name>`.
 */
export async function startPluggableBroker(
  scope: Scope,
  { directory, name, hasBulk }: { directory: string; name: string; hasBulk: boolean },
): Promise<PluggableBroker> {
  const broker: PluggableBroker = { calls: [], takes: () => true };
  const server = new Server();
  const encoder = (type: string) => (message: object) => Buffer.from(root.lookupType(type).encode(message).finish());
  const decoder = (type: string) => (bytes: Buffer) => root.lookupType(type).decode(bytes).toJSON();
  function serve(
    method: string,
    types: [request: string, response: string],
    answer: (request) => object | false,
  ): void {
    const handle = ({ request }, respond): void => {
      const response = answer(request);
      respond(response ? null : { code: status.INTERNAL, details: "No." }, response);
    };
    server.register(`/${service}/${method}`, handle, encoder(types[1]), decoder(types[0]), "unary");
  }
  function take(call: BrokerCall): object | false {
    if (!broker.takes(call)) return false;
    broker.calls.push(call);
    return {};
  }
  for (const method of ["Init", "Ping"]) serve(method, ["Empty", "Empty"], () => ({}));
  serve("Features", ["Empty", "Features"], () => ({ features: hasBulk ? ["BULK_PUBSUB"] : [] }));
  serve("Publish", ["Publish", "Empty"], ({ topic, metadata = {}, data }) =>
    take({ topic, metadata, entries: [{ event: data }] }),
  );
  serve("BulkPublish", ["BulkPublish", "Empty"], take);
  server.register(
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    (call) =>
      call.on("data", () => call.write({ list: { services: [{ name: service }] } })).on("end", () => call.end()),
    encoder("Reflection"),
    decoder("Empty"),
    "bidi",
  );
  const address = `unix:${join(directory, `${name}.sock`)}`;
  await promisify(server.bindAsync.bind(server))(address, ServerCredentials.createInsecure());
  scope.defer(() => server.forceShutdown());
  return broker;
}
