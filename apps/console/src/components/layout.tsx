import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId } from "preact/hooks";
import { visible } from "../text/visible.ts";
import { Text } from "./text.tsx";

export type Tone = "good" | "warn" | "bad" | "info" | "plain";

interface PageHeadProps {
  readonly title: string;
  /** What kind of thing the title names. */
  readonly kind?: string;
  readonly badge?: ComponentChildren;
  readonly actions?: ComponentChildren;
  readonly children?: ComponentChildren;
}

export function PageHead({ title, kind, badge, actions, children }: PageHeadProps): VNode {
  useEffect(() => {
    document.title = `${visible(title)} · Agent router`;
  }, [title]);
  return (
    <div class="page-head">
      <div>
        {kind && <p class="kind">{kind}</p>}
        <div class="inline">
          <h1>
            <Text>{title}</Text>
          </h1>
          {badge}
        </div>
        {children && <p class="muted">{children}</p>}
      </div>
      {actions && <div class="inline">{actions}</div>}
    </div>
  );
}

interface PanelProps {
  readonly title: string;
  readonly aside?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Panel({ title, aside, children }: PanelProps): VNode {
  const id = useId();
  return (
    <section class="panel" aria-labelledby={id}>
      <div class="panel-head">
        <h2 id={id}>{title}</h2>
        {aside && <div class="inline muted">{aside}</div>}
      </div>
      {children}
    </section>
  );
}

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

/** Stands where a list has nothing, and says what to do next. */
export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <p class="strong">{title}</p>
      {children && <p class="muted">{children}</p>}
    </div>
  );
}

interface TableProps {
  readonly label: string;
  readonly head: ComponentChildren;
  readonly children: ComponentChildren;
}

/** A wide or long table scrolls by itself, and takes the focus so that a keyboard can scroll it. */
export function Table({ label, head, children }: TableProps): VNode {
  return (
    <div class="table" role="group" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>{head}</tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

interface StatProps {
  readonly label: string;
  readonly value: ComponentChildren;
  readonly children?: ComponentChildren;
}

/** One figure, inside a `<dl class="stats">`. */
export function Stat({ label, value, children }: StatProps): VNode {
  return (
    <div>
      <dt>{label}</dt>
      <dd class="figure">{value}</dd>
      {children && <dd class="muted">{children}</dd>}
    </div>
  );
}

interface FieldProps {
  readonly label: string;
  readonly hint?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Field({ label, hint, children }: FieldProps): VNode {
  return (
    <label class="field">
      <span>
        <Text>{label}</Text> {hint && <span class="muted">{hint}</span>}
      </span>
      {children}
    </label>
  );
}
