import type { Story } from "@drasi-agent-router/admin/client";
import type { ComponentChildren, VNode } from "preact";
import { useIsAdmin } from "../../api/session.ts";
import { Badge, Empty, Panel } from "../../components/layout.tsx";
import { partsOf } from "../../components/links.tsx";
import { Change, OperationBadge } from "../../components/rows.tsx";
import { Sentence, Text } from "../../components/text.tsx";
import { Time } from "../../components/time.tsx";
import { type Moment, momentsOf } from "./moments.ts";

const saidByTitle = new Set(["done", "paused", "duplicate"]);

export function Timeline({ story }: { story: Story }): VNode {
  const isAdmin = useIsAdmin();
  const moments = momentsOf(story);
  return (
    <Panel title="Timeline" aside="Newest first">
      {moments.length === 0 ? (
        <Empty title="No change of this row is on record.">
          Check the key. If the row never came into the query's result, no agent can have heard of it.
        </Empty>
      ) : (
        <ol class="items">
          {moments.map((moment) => (
            <MomentItem key={`${moment.eventId} ${moment.at}`} moment={moment} />
          ))}
        </ol>
      )}
      <p class="panel-foot">
        {story.unknown_before !== null && (
          <>
            The router knows nothing from before <Time at={story.unknown_before} />.{" "}
          </>
        )}
        {!isAdmin && "The view-only token shows no rows."}
        {isAdmin && !story.has_history && (
          <>
            To see the row before and after, add <code>history: 7d</code> to the query's file.
          </>
        )}
      </p>
    </Panel>
  );
}

function MomentItem({ moment: { at, eventId, source, steps } }: { moment: Moment }): VNode {
  const nameOf = ({ agent }: { agent: string }): string => partsOf(agent).name;
  const atAgents = steps.filter(({ stage }) => stage !== "router");
  const stopped = steps.filter(({ stage }) => stage === "router");
  const sentTo = [...new Set(atAgents.map(nameOf))];
  return (
    <li class="stack">
      <div class="inline">
        <b>
          <Time at={at} />
        </b>
        {source && <OperationBadge op={source.op} />}
        <span class="muted literal event-id">
          <Text>{eventId}</Text>
        </span>
      </div>
      <ol class="stages">
        <Stage name="Source">
          {source?.before || source?.after ? (
            <Change before={source.before} after={source.after} />
          ) : (
            <span class="muted">The row changed.</span>
          )}
        </Stage>
        <Stage name="Router">
          {sentTo.length > 0 && (
            <p>
              Sent it to <Text>{sentTo.join(", ")}</Text>.
            </p>
          )}
          {stopped.map((step) => (
            <p key={step.agent} class="muted">
              Not to <Text>{nameOf(step)}</Text>. <Sentence>{step.detail}</Sentence>
            </p>
          ))}
          {steps.length === 0 && <p class="muted">Took it in. No agent shown here has a record of it.</p>}
        </Stage>
        {atAgents.map((step, place) => (
          <Stage key={`${step.agent} ${step.at} ${step.reason}`} name={nameOf(step)}>
            <AgentStep step={step} isSequel={atAgents.findIndex(({ agent }) => agent === step.agent) < place} />
          </Stage>
        ))}
      </ol>
    </li>
  );
}

/** A sequel, such as the end of an approval, can have the first step's title. Its time and detail tell them apart. */
function AgentStep({ step, isSequel }: { step: Moment["steps"][number]; isSequel: boolean }): VNode {
  return (
    <p>
      {step.is_replay && <Badge tone="info">replay</Badge>} <b>{step.title}.</b>{" "}
      <span class="muted">
        {(isSequel || !saidByTitle.has(step.reason)) && <Sentence>{step.detail}</Sentence>}{" "}
        {isSequel && <Time at={step.at} />}
      </span>
    </p>
  );
}

function Stage({ name, children }: { name: string; children: ComponentChildren }): VNode {
  return (
    <li>
      <span class="stage-name">
        <Text>{name}</Text>
      </span>
      <div>{children}</div>
    </li>
  );
}
