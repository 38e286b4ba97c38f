// A process that reads the topic `t` from the given file, and never finishes a message that says `hang`.
import { embedded } from "drasi-agent-router/runtime";

const backend = embedded({ path: process.argv[2] ?? "", port: 0 });
const registration = backend.register({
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
process.once("SIGTERM", () => void registration.stop());
await registration.start();
console.log(backend.url);
