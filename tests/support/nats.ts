import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { Child } from "./child.ts";
import { debianProgram } from "./programs.ts";
import { freePort, type Scope } from "./scope.ts";
import type { Broker } from "./sidecar.ts";

export interface Nats extends Broker {
  /** Dapr makes no streams, and a topic needs one. */
  addStream(...topics: string[]): Promise<void>;
}

/** JetStream. The server's own `max_payload` is 1 MiB. */
export async function startNats(scope: Scope, { maxPayload = "1MB" }: { maxPayload?: string } = {}): Promise<Nats> {
  const program = await debianProgram("nats-server", "usr/sbin/nats-server");
  const [port, directory] = [await freePort(), scope.directory()];
  const configuration = join(directory, "nats.conf");
  writeFileSync(configuration, `listen: 127.0.0.1:${port}\nmax_payload: ${maxPayload}\n`);
  const args = ["--config", configuration, "--jetstream", "--store_dir", directory];
  await new Child(scope, program, { args }).waitForLine("Server is ready");
  const streams = new Map<string, string>();
  return {
    async addStream(...subjects) {
      const name = `stream-${streams.size}`;
      for (const subject of subjects) streams.set(subject, name);
      await ask(port, `STREAM.CREATE.${name}`, { name, subjects });
    },
    // Redis's word for one at a time is 1, which this component does not know.
    pubsub: (name, { concurrency, ...metadata } = {}) => ({
      name,
      type: "pubsub.jetstream",
      metadata: {
        natsURL: `nats://127.0.0.1:${port}`,
        durableName: name,
        queueGroupName: name,
        concurrency: concurrency === "1" ? "single" : "parallel",
        ...metadata,
      },
    }),
    async messages(topic) {
      const stream = streams.get(topic);
      const { state } = await ask(port, `STREAM.INFO.${stream}`, {});
      const messages: string[] = [];
      for (let seq = 1; seq <= state.last_seq; seq++) {
        const { message } = await ask(port, `STREAM.MSG.GET.${stream}`, { seq });
        if (message.subject === topic) messages.push(Buffer.from(message.data, "base64").toString());
      }
      return messages;
    },
  };
}

/** One call of JetStream's API, whose answer is a line of JSON. */
async function ask(port: number, call: string, request: object) {
  const body = JSON.stringify(request);
  const socket = connect(port, "127.0.0.1").setEncoding("utf8");
  socket.write(`CONNECT {}\r\nSUB answer.json 1\r\n`);
  socket.write(`PUB $JS.API.${call} answer.json ${Buffer.byteLength(body)}\r\n${body}\r\n`);
  let received = "";
  for await (const text of socket) {
    received += text;
    const json = /^MSG .*\r\n(.*)\r\n/m.exec(received)?.[1];
    if (json === undefined) continue;
    const answer = JSON.parse(json);
    if (answer.error) throw new Error(`${call}: ${answer.error.description}`);
    return answer;
  }
  throw new Error(`NATS did not answer ${call}: ${received}`);
}
