import type { Lane, SubscriptionView } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { Badge, Empty, type Tone } from "../../components/layout.tsx";
import { QueryLink } from "../../components/links.tsx";
import { operationsText } from "../../components/rows.tsx";
import { Code, Sentence, Text } from "../../components/text.tsx";
import { RelativeTime } from "../../components/time.tsx";
import { hrefOf } from "../../navigation/route.ts";
import { literalOf } from "../../text/literal.ts";
import { cost, count } from "../../text/quantities.ts";

const makers = { code: "declared in code", runtime: "made by subscribe()", model: "made by a model" } as const;
const laneStates: Readonly<Record<Lane["state"], readonly [Tone, string]>> = {
  ready: ["good", "Ready"],
  over_budget: ["warn", "Over budget"],
  outage: ["bad", "Outage"],
  suspended: ["bad", "Suspended"],
};

interface SubscriptionsProps {
  readonly agent: string;
  readonly subscriptions: readonly SubscriptionView[];
  /** False for the view-only token. */
  readonly onReplay: ((queryId: string) => void) | false;
}

export function Subscriptions({ agent, subscriptions, onReplay }: SubscriptionsProps): VNode {
  if (subscriptions.length === 0) {
    return (
      <Empty title="It has no subscriptions.">
        Add one to <code>subscriptions</code> in its code, or call <code>agent.subscribe()</code>.
      </Empty>
    );
  }
  return (
    <ul class="items">
      {subscriptions.map((subscription) => {
        const { query_id: query, lane, made_by, operations, status, waits_for } = subscription;
        const [tone, state] = lane ? laneStates[lane.state] : (["plain", status.replaceAll("_", " ")] as const);
        return (
          <li key={query} class="with-buttons">
            <div class="stack">
              <div class="inline">
                <QueryLink query={query} />
                <Badge tone={tone}>{state}</Badge>
                <span class="muted">
                  {operationsText(operations)}
                  {made_by && ` · ${makers[made_by]}`}
                </span>
              </div>
              {waits_for && (
                <p class={`toned ${tone}`}>
                  <Sentence>{waits_for}</Sentence>{" "}
                  {lane?.until !== undefined && (
                    <>
                      {lane.state === "outage" ? "The next try is" : "It next grows"} <RelativeTime at={lane.until} />.
                    </>
                  )}
                </p>
              )}
              <Terms subscription={subscription} />
            </div>
            {onReplay && (
              <div class="inline">
                <a class="button" href={hrefOf({ screen: "what-if", agent, query })}>
                  What if
                </a>
                <button type="button" onClick={() => onReplay(query)}>
                  Replay
                </button>
              </div>
            )}
          </li>
        );
      })}
    </ul>
  );
}

function Terms({ subscription }: { subscription: SubscriptionView }): VNode {
  const { where, has_where, model_where, instructions, options, lane, expires_at } = subscription;
  const { operations: _operations, where: _where, ...others } = options ?? {};
  const left = lane?.spend?.left ?? {};
  const terms = {
    Instructions: instructions && <Text>{instructions}</Text>,
    Where: where === null ? has_where && "Hidden from the view-only token" : <Code>{where}</Code>,
    "A model added": model_where && <Code>{model_where}</Code>,
    Options: Object.keys(others).length > 0 && <Code>{literalOf(others).slice(2, -2)}</Code>,
    "Cost left": left.cost !== undefined && cost(left.cost),
    "Tokens left": left.tokens !== undefined && count(left.tokens),
    "Capped keys": Boolean(lane?.capped_keys) && count(lane?.capped_keys ?? 0),
    "Capped groups": Boolean(lane?.capped_groups) && count(lane?.capped_groups ?? 0),
    Ends: expires_at !== undefined && <RelativeTime at={expires_at} />,
  };
  return (
    <dl class="terms">
      {Object.entries(terms).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
