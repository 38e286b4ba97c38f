import { type ChangeEvent, operations, type PackedEvent } from "@drasi-agent-router/reaction";
import { describeError } from "@drasi-agent-router/runtime";
import type { Notice } from "./feed.ts";
import type { Presenter } from "./presenter.ts";

const operationNames = { i: "added", u: "updated", d: "deleted" } as const;

export function* rowsOf(event: PackedEvent): Generator<{
  operation: Notice["operation"];
  position: number;
  before: string | undefined;
  after: string | undefined;
}> {
  if (event.kind !== "change") return;
  for (const operation of operations) {
    const changes = event.changes[operation];
    for (let position = 0; position < changes.length; position++) {
      yield {
        operation: operationNames[operation],
        position,
        before: changes.before(position),
        after: changes.after(position),
      };
    }
  }
}

/** A change whose template fails is left out, and described in `failures`. */
export function* noticesOf(event: ChangeEvent, presenter: Presenter, failures: string[]): Generator<Notice> {
  for (const { operation, position, before, after } of rowsOf(event)) {
    let data: string | undefined;
    try {
      data = presenter.data(operation, before, after);
    } catch (error) {
      failures.push(`For ${operation} row ${position}, the template ${describeError(error)}.`);
    }
    if (data !== undefined) yield { operation, data };
  }
}
