import type { LetterGroup, LetterResult } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../../api/client.ts";
import { useOnce } from "../../api/live.ts";
import { Confirm } from "../../components/dialog.tsx";
import { Badge, Empty, Notice, Panel } from "../../components/layout.tsx";
import { AgentLink, QueryLink } from "../../components/links.tsx";
import { Loaded } from "../../components/loaded.tsx";
import { Code, Text } from "../../components/text.tsx";
import { RelativeTime } from "../../components/time.tsx";
import { count, counted } from "../../text/quantities.ts";
import { LetterList } from "./letter-list.tsx";
import { type LetterRequest, requestOf, settleAll, type Total } from "./settle.ts";

const ways = {
  Redrive: { settle: api.redriveLetters, done: "redriven", advice: "Mend the cause first, or they will come back." },
  Discard: { settle: api.discardLetters, done: "discarded", advice: "This cannot be undone." },
} as const;

const whyKept: Readonly<Partial<Record<LetterResult, string>>> = {
  incarnation_ended: "the subscription has ended",
  not_redrivable: "not a message that can be sent again",
};

interface Choice {
  readonly verb: keyof typeof ways | "Read";
  readonly group: LetterGroup;
  readonly request: LetterRequest;
}

interface DeadLettersProps {
  readonly groups: readonly LetterGroup[];
  readonly total: number;
  /** The server's time, when it gave the groups. */
  readonly now: number;
  readonly isAdmin: boolean;
}

export function DeadLetters({ groups, total, now, isAdmin }: DeadLettersProps): VNode {
  const [choice, setChoice] = useState<Choice | undefined>(undefined);
  const close = (): void => setChoice(undefined);
  return (
    <Panel title="Dead letters" aside={total > 0 && `${count(total)} kept`}>
      {total === 0 && (
        <Empty title="No dead letters.">A change that is given up on is kept here, to be sent again.</Empty>
      )}
      <ul class="items">
        {groups.map((group) => (
          <li key={JSON.stringify([group.keeper, group.agent, group.query_id, group.reason])} class="with-buttons">
            <Group group={group} />
            {isAdmin && (
              <div class="inline">
                {(["Read", "Discard", "Redrive"] as const).map((verb) => (
                  <button
                    key={verb}
                    type="button"
                    onClick={() => setChoice({ verb, group, request: requestOf(group, now) })}
                  >
                    {verb}
                  </button>
                ))}
              </div>
            )}
          </li>
        ))}
      </ul>
      {choice?.verb === "Read" && <LetterList letters={choice.request} onClose={close} />}
      {choice && choice.verb !== "Read" && <Settle {...choice} verb={choice.verb} onClose={close} />}
    </Panel>
  );
}

function Group({ group }: { group: LetterGroup }): VNode {
  const { agent, query_id: query, detail } = group;
  return (
    <div class="stack">
      <div class="inline">
        <Badge tone="bad">
          {count(group.count)}
          {group.is_partial && "+"}
        </Badge>
        <b>
          <Text>{group.title}</Text>
        </b>
        <span class="muted">
          <Code>{group.reason}</Code>
        </span>
      </div>
      {detail && (
        <p>
          <Text>{detail}</Text>
        </p>
      )}
      <div class="inline muted">
        {agent && <AgentLink agent={agent} />}
        {agent && query && "on"}
        {query && <QueryLink query={query} />}
        <span>
          Kept by the {group.keeper} · {group.is_partial ? "first" : "latest"}{" "}
          <RelativeTime at={group.is_partial ? group.first_at : group.last_at} />
        </span>
      </div>
    </div>
  );
}

function Settle({ verb, group, request, onClose }: Choice & { verb: keyof typeof ways; onClose: () => void }): VNode {
  const { settle, done, advice } = ways[verb];
  const dryRun = useOnce([verb, request], (options) =>
    settleAll((page) => settle(page, options), { ...request, dry_run: true }),
  );
  async function act(): Promise<string> {
    const total = await settleAll(settle, request);
    return `${counted(total.count, "dead letter")} ${done}. ${keptText(total)}`;
  }
  return (
    <Confirm
      title={`${verb} these dead letters?`}
      verb={dryRun.data ? `${verb} ${count(dryRun.data.count)}` : verb}
      isDanger={verb === "Discard"}
      isReady={Boolean(dryRun.data?.count)}
      act={act}
      onClose={onClose}
    >
      <Group group={group} />
      <Loaded from={dryRun} waiting="Counting, in a dry run…">
        {(total) => (
          <Notice tone="info">
            <b>
              {counted(total.count, "dead letter")} would be {done}.
            </b>{" "}
            <Text>{keptText(total)}</Text> {advice}
          </Notice>
        )}
      </Loaded>
    </Confirm>
  );
}

function keptText({ kept }: Total): string {
  return kept
    .map((each) => `${count(each.count)} kept: ${whyKept[each.result] ?? each.detail ?? each.result}.`)
    .join(" ");
}
