import { createAgent, GiveUp } from "drasi-agent-router/consumer";
import { JsonNumber } from "drasi-agent-router/contracts";
import { CodedError, ConfigError } from "drasi-agent-router/runtime";
import { startTestRouter } from "drasi-agent-router/testing";

const router = await startTestRouter({ queries: ["parcels", "vans"] });
const agent = await router.startAgent({
  subscriptions: { parcels: {} },
  onWake() {
    throw new GiveUp("No such depot.");
  },
});
const wakes = await router.emit("parcels", { after: { weight: new JsonNumber("0.10000000000000000001") } });
const thrownBy = (work) =>
  Promise.resolve()
    .then(work)
    .catch((error) => error);

const found = {
  attempts: wakes.length,
  deadLetters: (await agent.status()).deadLetters.count,
  isJsonNumber: wakes[0].changes[0].after.weight instanceof JsonNumber,
  isConfigError: (await thrownBy(() => createAgent({}))) instanceof ConfigError,
  isCodedError: (await thrownBy(() => router.emit("vans", { after: {} }))) instanceof CodedError,
};
console.log(JSON.stringify(found));
