import type { Forecast } from "@drasi-agent-router/consumer/forecast";
import type { HistoryRequest } from "./from-router.ts";

/** The pool sends this first. Each later message is the answer to a `read`. */
export interface StartMessage {
  readonly request: unknown;
  readonly changesMax: number | undefined;
}

export interface PageMessage {
  readonly page: unknown;
}

export type ProcessMessage =
  | { readonly kind: "read"; readonly request: HistoryRequest }
  | { readonly kind: "done"; readonly result: Forecast }
  | { readonly kind: "failed"; readonly code: string; readonly message: string };
