import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { bundle } from "../../tests/support/bundle.ts";
import { Child } from "../../tests/support/child.ts";
import { type Answer, type ReadTransport, readTransports, startRead } from "../../tests/support/mcp-reads.ts";
import { freePort, Scope } from "../../tests/support/scope.ts";
import type { Report } from "../measure/report.ts";
import { peakMiB } from "../measure/usage.ts";
import { eventRequest, row, rows } from "../router/events.ts";
import { Wire } from "../router/wire.ts";
import type { ReadServerPlan } from "./read-server.ts";

const clients = 100;
const resultBytes = 10 * 1024 * 1024;
const result = rows(Math.ceil(resultBytes / 256), 256);
const rowsPerEvent = 1000;
const rowsPerPage = 100;
/** How long a slow client waits for its answer to begin before the next one asks. */
const turnMsMax = 50;

interface Case {
  readonly transport: ReadTransport;
  /** Slow clients ask one by one. No client takes a byte until all have asked. */
  readonly readers: "at once" | "slow" | "slow, with a change between any two";
  readonly rowsFrom: "events" | "view service";
  readonly hasTls?: boolean;
  /** Each client then takes the first page from `read_query`. */
  readonly isByTool?: boolean;
  /** The server then makes new text of every row. */
  readonly isRedacted?: boolean;
}

const changing = "slow, with a change between any two";
const cases: Case[] = [
  ...readTransports.flatMap((transport) =>
    (["at once", changing] as const).map((readers): Case => ({ transport, readers, rowsFrom: "events" })),
  ),
  { transport: "streamable", readers: "slow", rowsFrom: "events", hasTls: true },
  { transport: "2024-11-05", readers: "slow", rowsFrom: "events", hasTls: true },
  { transport: "streamable", readers: "at once", rowsFrom: "events", isRedacted: true },
  { transport: "streamable", readers: changing, rowsFrom: "events", isRedacted: true, isByTool: true },
  { transport: "streamable", readers: "at once", rowsFrom: "view service" },
  { transport: "streamable", readers: changing, rowsFrom: "view service" },
];

export async function measureReads(scope: Scope, report: Report): Promise<void> {
  const program = await bundle(scope, "bench/mcp/read-server.ts");
  const lines = [];
  for (const each of cases) {
    const own = new Scope();
    const { peak, whole } = await measure(own, program, each).finally(() => own.close());
    lines.push({
      Transport: [each.transport, each.hasTls && "TLS", each.isByTool && "read_query"].filter(Boolean).join(", "),
      Readers: each.readers,
      "Rows from": each.isRedacted ? `${each.rowsFrom}, redacted` : each.rowsFrom,
      "Whole answers": whole,
      "Peak MiB": peak,
    });
  }
  report.table("100 clients read one result of 10 MiB, each time from a new server.", lines);
  report.target("Peak MiB, 100 MCP reads", Math.max(...lines.map((line) => line["Peak MiB"])), { atMost: 512 });
  // A client that takes nothing while others wait for room may be cut off.
  report.target("Whole answers of 100", Math.min(...lines.map((line) => line["Whole answers"])), { atLeast: 95 });
}

async function measure(scope: Scope, program: string, each: Case): Promise<{ peak: number; whole: number }> {
  const directory = scope.directory();
  const view = each.rowsFrom === "view service" ? await startView(scope) : undefined;
  const tls = each.hasTls ? selfSigned(directory) : undefined;
  const ports = { port: await freePort(), eventsPort: await freePort() };
  const plan: ReadServerPlan = {
    ...ports,
    directory,
    viewUrl: view?.url,
    tls,
    redact: each.isRedacted ? ["weightKg"] : undefined,
  };
  const server = new Child(scope, process.execPath, { args: [program, JSON.stringify(plan)] });
  await server.waitForLine("ready");
  const wire = new Wire(plan.eventsPort);
  scope.defer(() => wire.close());
  let sequence = 0;
  const add = async (added: string[]): Promise<unknown> =>
    view ? view.add(added) : wire.send(eventRequest("parcels", added, ++sequence));
  for (let from = 0; from < result.length; from += rowsPerEvent) await add(result.slice(from, from + rowsPerEvent));

  const target = {
    url: `${tls ? "https" : "http"}://127.0.0.1:${plan.port}`,
    transport: each.transport,
    ca: tls?.cert,
    isByTool: each.isByTool,
  };
  const reads: Promise<Answer>[] = [];
  for (let count = 0; count < clients; count++) {
    reads.push(startRead(target, "parcels"));
    if (each.readers !== "at once") await Promise.race([reads.at(-1), setTimeout(turnMsMax)]);
    if (each.readers === changing) await add([row(result.length + count)]);
  }
  // While the result changes, some answers begin only once others have been taken.
  if (each.readers !== changing) await Promise.all(reads);
  const sizes = await Promise.all(reads.map((read) => read.then(sizeOf).catch(() => 0)));
  // An answer holds the rows as a JSON string, and a redacted one is shorter by its column.
  const shown = each.isRedacted ? result.map((text) => text.replace(/"weightKg":[^,]*,/, "")) : result;
  const wholeBytes = JSON.stringify((each.isByTool ? shown.slice(0, rowsPerPage) : shown).join()).length;
  return { peak: peakMiB(server), whole: sizes.filter((bytes) => bytes > wholeBytes).length };
}

async function sizeOf(answer: Answer): Promise<number> {
  let bytes = 0;
  for await (const chunk of answer) bytes += chunk.length;
  return bytes;
}

/** Stands in for Drasi's API and its view service. */
async function startView(scope: Scope): Promise<{ url: string; add(added: string[]): void }> {
  const pieces: Buffer[] = [Buffer.from('[{"header":{"sequence":1,"timestamp":1,"state":"running"}}')];
  const server = createServer(({ url }, response) => {
    if (url !== "/parcels") return void response.end('{"spec":{"container":"default"}}');
    for (const piece of pieces) response.write(piece);
    response.end("]");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    add: (added) => void pieces.push(Buffer.from(added.map((text) => `,{"data":${text}}`).join(""))),
  };
}

function selfSigned(directory: string): { cert: string; key: string } {
  const [cert, key] = [join(directory, "cert.pem"), join(directory, "key.pem")];
  const flags = "req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1".split(" ");
  execFileSync("openssl", [...flags, "-out", cert, "-keyout", key], { stdio: "ignore" });
  return { cert: readFileSync(cert, "utf8"), key: readFileSync(key, "utf8") };
}
