// A process that reads the topic `t` from the given file, and never finishes a message that says `hang`.
import { embedded } from "drasi-agent-router/runtime";

const backend = embedded({ path: process.argv[2] ?? "", port: 0 });
const tenancy = backend.register({
  subscriptions: [
    {
      topic: "t",
      route: "/t",
      bodyBytesMax: 100,
      async handle({ body }) {
        await backend.state.put(`seen ${body.toString()}`, "yes", undefined);
        console.log(`got ${body.toString()}`);
        return body.toString() === "hang" ? new Promise(() => {}) : "accept";
      },
    },
  ],
});
process.once("SIGTERM", () => void tenancy.stop());
await tenancy.start();
console.log(backend.url);
