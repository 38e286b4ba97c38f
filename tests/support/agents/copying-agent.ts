// An agent that starts from the current rows of `q`, and appends each wake's changes to a file as one line.
// It prints the position that it asks each page from. It kills itself, with SIGKILL, on being given its `diesAtPage`th
// page, or in the wake that brings its own changes to `diesAtChanges`.
import { appendFileSync } from "node:fs";
import { createAgent } from "@drasi-agent-router/consumer";
import { dapr, embedded } from "@drasi-agent-router/runtime/backends";

const { file, onDapr, onFile, diesAtPage, diesAtChanges, ...options } = JSON.parse(process.argv[2]);
const backend = onDapr ? dapr(onDapr) : embedded(onFile);
const say = (word, value) => console.log(`${word} ${JSON.stringify(value)}`);
const die = () => process.kill(process.pid, "SIGKILL");
let [pages, given] = [0, 0];

async function postToRouter(request) {
  const response = await backend.postToRouter(request);
  const { read, after = null } = JSON.parse(request.body);
  if (read !== "page" || response.status !== 200) return response;
  const { rows, sequence } = JSON.parse(response.body);
  say("page", { after, sequence, rows: rows.length });
  if (++pages === diesAtPage) {
    say("status", await agent.status());
    die();
  }
  return response;
}

const agent = createAgent({
  ...options,
  backend: { ...backend, postToRouter },
  pacing: { batchSize: 200, wakesMax: 1_000_000 },
  subscriptions: { q: { key: ["id"], from: "current" } },
  onWake({ changes }) {
    appendFileSync(file, `${JSON.stringify(changes)}\n`);
    if ((given += changes.length) >= diesAtChanges) die();
  },
});
await agent.start();
process.on("SIGUSR2", () => void agent.status().then((status) => say("status", status)));
console.log("ready");
