import { TypedRecordReader } from "../journal/typed-record-reader.ts";
import { GroupSpends } from "./group-spends.ts";
import { type WaitSources, Waits } from "./waits.ts";

/** The holder's index of the journal's typed records. */
export class TypedRecords {
  readonly spends: GroupSpends;
  readonly waits: Waits;
  readonly #reader: TypedRecordReader;

  constructor(sources: WaitSources, wakesPeriodMs: number) {
    this.spends = new GroupSpends(wakesPeriodMs);
    this.waits = new Waits(sources);
    this.#reader = new TypedRecordReader(sources.journal);
  }

  /** Reads nothing unless a record has been appended. */
  catchUp(): Promise<void> {
    return this.#reader.readNew(({ record, ...entry }) =>
      record.kind === "spend" ? this.spends.take({ ...entry, record }) : this.waits.take({ ...entry, record }),
    );
  }
}
