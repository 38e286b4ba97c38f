import type { VNode } from "preact";
import { count } from "../text/quantities.ts";
import { visible } from "../text/visible.ts";
import { Field } from "./layout.tsx";

interface ChoiceProps {
  readonly label: string;
  readonly value: string | undefined;
  readonly names: readonly string[];
  /** How many there are, of which `names` may be only the first. */
  readonly total: number;
  readonly onChoose: (name: string) => void;
}

/** Picks a query or an agent. One that is not listed is reached from its own screen, and is then listed too. */
export function Choice({ label, value, names, total, onChoose }: ChoiceProps): VNode {
  const listed = [...new Set([...names, ...(value === undefined ? [] : [value])])].sort();
  return (
    <Field label={label}>
      <select value={value ?? ""} onChange={(event) => onChoose(event.currentTarget.value)}>
        {value === undefined && <option value="">Choose…</option>}
        {listed.map((name) => (
          <option key={name} value={name}>
            {visible(name)}
          </option>
        ))}
        {total > listed.length && <option disabled>Search the overview for {count(total - listed.length)} more</option>}
      </select>
    </Field>
  );
}
