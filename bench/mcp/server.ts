// The program that serves the clients: our reaction, or the baseline that only writes ready-made bytes.
import { readFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { join } from "node:path";
import { createMcpReaction } from "@drasi-agent-router/mcp-reaction";
import { jsonResponse } from "@drasi-agent-router/runtime";
import { embedded } from "@drasi-agent-router/runtime/backends";
import { Presenter } from "../../apps/mcp-reaction/src/presenter.ts";

export interface ServerPlan {
  readonly kind: "ours" | "bare";
  readonly port: number;
  readonly eventsPort: number;
  readonly directory: string;
}

const { kind, port, eventsPort, directory } = JSON.parse(process.argv[2] ?? "") as ServerPlan;

async function startOurs(): Promise<void> {
  let renders = 0;
  const render = Reflect.get(Presenter.prototype, "data");
  Presenter.prototype.data = function (...change) {
    renders++;
    return render.apply(this, change);
  };
  const backend = embedded({ path: join(directory, "drasi.db"), port: eventsPort });
  const template = '{"type": "item_added", "depot": "{{after.depot}}", "data": {{json after}}}';
  // As under Drasi, the rows are a view service's to keep. Nothing here reads them.
  const unused = `http://127.0.0.1:${eventsPort}`;
  const reaction = createMcpReaction({
    backend,
    queries: { parcels: { added: { template } }, filler: {} },
    viewService: { apiUrl: unused, viewUrl: unused },
    gateway: { port },
  });
  const routes = [{ method: "POST", path: "/renders", handle: async () => jsonResponse(200, renders) }] as const;
  await Promise.all([backend.register({ subscriptions: [], routes }).start(), reaction.start()]);
}

/** A GET joins. A POST to `/<name>` writes that file's bytes to all who have joined. */
async function startBare(): Promise<void> {
  const streams: ServerResponse[] = [];
  const files = new Map<string, Buffer>();
  const server = createServer(({ method, url = "" }, response) => {
    if (method === "GET") {
      response.writeHead(200, { "content-type": "text/event-stream" }).write(": open\n\n");
      return void streams.push(response);
    }
    const bytes = files.get(url) ?? readFileSync(join(directory, url));
    files.set(url, bytes);
    for (const stream of streams) stream.write(bytes);
    response.end();
  });
  server.keepAliveTimeout = 0;
  await new Promise<void>((resolve) => server.listen(port, "127.0.0.1", resolve));
}

await (kind === "ours" ? startOurs() : startBare());
console.log("ready");
