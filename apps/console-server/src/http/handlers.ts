import type { ConsoleApi } from "@drasi-agent-router/admin";

export interface Asker {
  /** False for the view-only token. */
  readonly seesRows: boolean;
  readonly session: string;
  /** A `view` route calls this if its answer shows rows, so that the look is audited. */
  noteRows(): void;
}

/** The operations that need a session. */
export type OperationName = Exclude<keyof ConsoleApi, "session" | "signIn" | "signOut">;

/** Each is called only once the guard has let its request through, and has checked its arguments. */
export type Handlers<Names extends OperationName = OperationName> = {
  readonly [Name in Names]: (request: ConsoleApi[Name]["request"], asker: Asker) => Promise<ConsoleApi[Name]["answer"]>;
};
