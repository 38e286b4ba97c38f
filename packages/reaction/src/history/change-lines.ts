import { type ChangeEvent, type Operation, operations } from "../intake/packed-event.ts";

// A change is stored as one line: its row before, a tab, and its row after. An erased change is an empty line, so the
// others keep their positions.

/** Escaped twice, each character can take seven bytes, and a document holds 1 MiB. */
export const partCharsMax: number = 128 * 1024;

export interface Run {
  readonly op: Operation;
  readonly position: number;
  readonly count: number;
  readonly text: string;
}

/** A run is longer than `partCharsMax` only if it has one change. */
export function runsOf({ changes }: ChangeEvent): Run[] {
  const runs: Run[] = [];
  for (const op of operations) {
    let [lines, chars] = [[] as string[], 0];
    const endRun = (next: number): void => {
      if (lines.length > 0)
        runs.push({ op, position: next - lines.length, count: lines.length, text: lines.join("\n") });
      [lines, chars] = [[], 0];
    };
    for (let position = 0; position < changes[op].length; position++) {
      const line = `${onOneLine(changes[op].before(position))}\t${onOneLine(changes[op].after(position))}`;
      if (chars + line.length > partCharsMax) endRun(position);
      lines.push(line);
      chars += line.length + 1;
    }
    endRun(changes[op].length);
  }
  return runs;
}

/** JSON has these characters only between its tokens. */
function onOneLine(row = ""): string {
  return row.replace(/[\t\r\n]/g, " ");
}

export function rowsOfLine(line: string): { before?: string; after?: string } {
  const [before, after] = line.split("\t");
  return { ...(before && { before }), ...(after && { after }) };
}
