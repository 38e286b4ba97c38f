import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { Field, Panel } from "../../components/layout.tsx";
import { spans } from "../../text/spans.ts";
import type { Fields } from "./proposal.ts";

const operationSets = {
  "i, u, d": "all",
  "i, u": "insert, update",
  "i, d": "insert, delete",
  "u, d": "update, delete",
  i: "insert",
  u: "update",
  d: "delete",
};

interface SettingsFormProps {
  readonly today: Fields;
  readonly edits: Fields;
  readonly onRun: (fields: Fields) => void;
}

/** Each field has the name of its option in code. */
export function SettingsForm({ today, edits, onRun }: SettingsFormProps): VNode {
  const [fields, setFields] = useState({ ...today, ...edits });
  useLayoutEffect(() => setFields({ ...today, ...edits }), [JSON.stringify(edits)]);

  const bound = (name: string) => ({
    value: fields[name] ?? "",
    class: fields[name] === today[name] ? undefined : "edited",
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      setFields((before) => ({ ...before, [name]: currentTarget.value })),
  });
  const choice = (name: string, options: Readonly<Record<string, string>>, label = name): VNode => (
    <Field label={label}>
      <select {...bound(name)}>
        {Object.entries(options).map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </Field>
  );
  const columns = (name: string): VNode => (
    <Field label={name} hint="columns">
      <input spellcheck={false} {...bound(name)} />
    </Field>
  );
  const number = (name: string, least: number): VNode => (
    <Field label={name}>
      <input type="number" min={least} step={1} placeholder="default" {...bound(name)} />
    </Field>
  );
  const submit = (event: Event): void => {
    event.preventDefault();
    onRun(fields);
  };
  const reset = (): void => {
    setFields(today);
    onRun(today);
  };

  return (
    <Panel title="Settings">
      <form class="padded stack wide" onSubmit={submit}>
        <fieldset>
          <legend class="kind">Filter</legend>
          <Field label="where" hint="CEL, over op, before and after">
            <textarea rows={2} spellcheck={false} placeholder="Such as after.total > 100" {...bound("where")} />
          </Field>
          {choice("operations", operationSets)}
          {columns("changed")}
        </fieldset>
        <fieldset>
          <legend class="kind">Merging</legend>
          {choice("coalesce", { off: "off", on: "on" })}
          {columns("key")}
          {fields.coalesce === "on" && number("quietMs", 0)}
          {fields.coalesce === "on" && number("waitMsMax", 0)}
          {choice("stale", { run: "run", skip: "skip", abort: "abort" })}
        </fieldset>
        <fieldset>
          <legend class="kind">Pacing, for the whole agent</legend>
          {number("batchSize", 1)}
          {number("batchWaitMs", 0)}
          {number("wakesMax", 1)}
          {number("wakesPeriodMs", 1)}
          {number("concurrency", 1)}
          {choice("overBudget", { wait: "wait", drop: "drop" })}
        </fieldset>
        {choice("spanMs", spans, "History to run")}
        <div class="inline">
          <button type="submit" class="primary">
            Run the forecast
          </button>
          <button type="button" onClick={reset}>
            Back to today's
          </button>
        </div>
      </form>
    </Panel>
  );
}
