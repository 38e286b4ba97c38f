import type { Replay } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../../api/client.ts";
import { useAction } from "../../api/live.ts";
import { ActionButton } from "../../components/action-button.tsx";
import { Confirm } from "../../components/dialog.tsx";
import { Badge, Field, Notice, Panel } from "../../components/layout.tsx";
import { QueryLink } from "../../components/links.tsx";
import { ErrorNotice } from "../../components/loaded.tsx";
import { Code, Sentence, Text } from "../../components/text.tsx";
import { RelativeTime } from "../../components/time.tsx";
import { count, counted } from "../../text/quantities.ts";
import { spans } from "../../text/spans.ts";

const stateTones = { running: "info", done: "good", cancelled: "plain", failed: "bad" } as const;
const holdups = {
  paused: "the agent to be resumed",
  suspended: "its subscription",
  budget: "the budget",
  outage: "the outage to end",
} as const;

export function Replays(props: { agent: string; replays: readonly Replay[]; isAdmin: boolean }): VNode {
  const { agent, replays, isAdmin } = props;
  const cancel = (id: string): Promise<string> =>
    api.cancelReplay({ agent, id }).then(() => "The replay is cancelled.");
  return (
    <Panel title="Replays">
      <ul class="items">
        {replays.toReversed().map((replay) => (
          <li key={replay.id} class="with-buttons">
            <div>
              <div class="inline">
                <QueryLink query={replay.query_id} />
                <Badge tone={stateTones[replay.state]}>{replay.state}</Badge>
                <span class="muted">
                  Began <RelativeTime at={replay.started_at} />
                </span>
                {replay.where && <Code>{replay.where}</Code>}
              </div>
              <p class="muted">
                {count(replay.handled)} handled · {count(replay.waiting)} waiting · {count(replay.skipped)} skipped ·{" "}
                {counted(replay.dead_letters, "dead letter")}.{" "}
                {replay.waiting_for && `It waits for ${holdups[replay.waiting_for]}. `}
                <Sentence>{replay.warnings.join(" ")}</Sentence>
              </p>
            </div>
            {isAdmin && replay.state === "running" && (
              <ActionButton act={() => cancel(replay.id)}>Cancel the replay</ActionButton>
            )}
          </li>
        ))}
      </ul>
    </Panel>
  );
}

/** A replay starts only after a dry run, and with exactly the span and filter that were counted. */
export function ReplayDialog(props: { agent: string; queryId: string; onClose: () => void }): VNode {
  const { agent, queryId, onClose } = props;
  const [form, setForm] = useState({ spanMs: "3600000", where: "" });
  const dryRun = useAction(async () => {
    const now = Date.now();
    const request = {
      agent,
      query_id: queryId,
      since: now - Number(form.spanMs),
      where: form.where.trim() || undefined,
    };
    return { request: { ...request, until: now }, ...(await api.replay({ ...request, until: now, dry_run: true })) };
  });
  const edit = (fields: Partial<typeof form>): void => {
    setForm({ ...form, ...fields });
    dryRun.reset();
  };
  const { request, preview } = dryRun.data ?? {};
  async function start(): Promise<string> {
    if (request) await api.replay(request);
    return "The replay has begun.";
  }
  return (
    <Confirm
      title="Replay history"
      verb="Start the replay"
      isReady={Boolean(preview?.count)}
      act={start}
      onClose={onClose}
    >
      <p class="muted">
        Sends past changes of <Text>{queryId}</Text> to this agent again, with new idempotency keys. They obey its
        budget.
      </p>
      <Field label="Span">
        <select value={form.spanMs} onChange={(event) => edit({ spanMs: event.currentTarget.value })}>
          {Object.entries(spans).map(([value, name]) => (
            <option key={value} value={value}>
              {name}
            </option>
          ))}
        </select>
      </Field>
      <Field label="Only where" hint="optional, in CEL">
        <textarea
          rows={2}
          spellcheck={false}
          value={form.where}
          onInput={(event) => edit({ where: event.currentTarget.value })}
        />
      </Field>
      <button type="button" aria-disabled={dryRun.isPending} onClick={() => dryRun.isPending || dryRun.mutate()}>
        {dryRun.isPending ? "Counting…" : "Count the changes"}
      </button>
      <ErrorNotice error={dryRun.error} />
      {preview && (
        <Notice tone="info">
          <b>
            {preview.is_count_partial && "At least "}
            {counted(preview.count, "change")} would be replayed.
          </b>{" "}
          <Sentence>{preview.warnings.join(" ")}</Sentence>
        </Notice>
      )}
    </Confirm>
  );
}
