import { eventRoute } from "@drasi-agent-router/reaction";
import { createRouter } from "@drasi-agent-router/router";
import { memoryWorld, recordingLogger } from "@drasi-agent-router/runtime/testing";
import { changeJson, cloudEvent, reader, rowsClient } from "./current-rows.ts";
import { testScope } from "./index.ts";

export const keyed = { title: "T", description: "D", key: ["id"] };
export const idRows = (count, more = "") => Array.from({ length: count }, (_, id) => `{"id":${id}${more}}`);
export const inserts = (rows) => rows.map((after) => ({ after }));

/** A router on a memory store, with a client of its rows. Give another's `world` for a replica or a restart. */
export async function rowsRig({ world = memoryWorld(), isLocal = true, ...options } = {}) {
  const [process, log] = [world.backend(), recordingLogger()];
  const backend = { ...process, isLocal, register: (spec) => process.register(spec) };
  const router = createRouter({ routerId: "local/router", backend, queries: { q: keyed }, log, ...options });
  testScope().defer(() => router.stop());
  await router.start();
  const post = (url, body, headers = {}) => process.request({ method: "POST", url, body, headers });
  const postToRouter = ({ path, body }, headers = {}) => post(path, body, headers);
  const deliver = async (json) =>
    JSON.parse((await post(eventRoute(JSON.parse(json).queryId), cloudEvent(json))).body).status;
  return {
    world,
    process,
    router,
    log,
    post,
    postToRouter,
    deliver,
    send: (sequence, changes, queryId = "q") => deliver(changeJson(sequence, changes, queryId)),
    subscribe: () =>
      router.callTool("subscribe", {
        query_id: "q",
        subscriber: reader,
        operations: ["i"],
        subscription_incarnation: "1",
      }),
    client: rowsClient({ postToRouter }),
    clientWith: (headers, subscriber = reader) =>
      rowsClient({ postToRouter: (request) => postToRouter(request, headers) }, { subscriber }),
  };
}

/** A client whose calls go to each router in turn, as Dapr's do. */
export function byTurns(...rigs) {
  let calls = 0;
  return rowsClient({ postToRouter: (request) => rigs[calls++ % rigs.length].postToRouter(request) });
}
