// The program that `ForecastPool` starts for one forecast. It asks its parent for each page of history.
import { once } from "node:events";
import { ForecastError } from "@drasi-agent-router/consumer/forecast";
import { describeError } from "@drasi-agent-router/runtime";
import { forecastFromRouter, type HistoryReader } from "./from-router.ts";
import type { PageMessage, ProcessMessage, StartMessage } from "./messages.ts";

const send = (message: ProcessMessage): void => void process.send?.(message);

const readHistory: HistoryReader = async (request) => {
  send({ kind: "read", request });
  const [{ page }] = (await once(process, "message")) as [PageMessage];
  return page;
};

process.on("disconnect", () => process.exit());
const [{ request, changesMax }] = (await once(process, "message")) as [StartMessage];
try {
  send({ kind: "done", result: await forecastFromRouter(request, { readHistory, changesMax }) });
} catch (error) {
  if (error instanceof ForecastError) send({ kind: "failed", code: error.code, message: error.message });
  else send({ kind: "failed", code: "failed", message: `The forecast failed: ${describeError(error)}` });
}
