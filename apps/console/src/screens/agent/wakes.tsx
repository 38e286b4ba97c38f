import type { Attempt, LiveWake, Usage, Wakes as WakeLists } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { Badge, Empty, Panel, Table, type Tone } from "../../components/layout.tsx";
import { Text } from "../../components/text.tsx";
import { RelativeTime, Time } from "../../components/time.tsx";
import { cost, count, duration } from "../../text/quantities.ts";

const resultTones: Readonly<Record<Attempt["result"], Tone>> = {
  finished: "good",
  approved: "info",
  rejected: "info",
  postponed: "plain",
  aborted: "warn",
  failed: "bad",
};

/** The wakes that are under way, above the latest attempts. */
export function Wakes({ wakes: { live, live_count, attempts } }: { wakes: WakeLists }): VNode {
  const head = (
    <>
      <th>Time</th>
      <th>State</th>
      <th class="wide-only">Query</th>
      <th class="wide-only">Wake</th>
      {["Changes", "Attempt", "Took", "Tokens", "Cost"].map((name) => (
        <th key={name} class="number">
          {name}
        </th>
      ))}
    </>
  );
  return (
    <Panel title="Wakes" aside={`${count(live_count)} under way`}>
      {live.length + attempts.length === 0 ? (
        <Empty title="It has not woken yet.">
          Change a row that it listens to, or send a test change from a query.
        </Empty>
      ) : (
        <Table label="Latest wakes" head={head}>
          {live.map((wake) => (
            <LiveRow key={wake.key} wake={wake} />
          ))}
          {attempts.map((attempt, place) => (
            <AttemptRow key={`${attempt.key} ${attempt.at}`} attempt={attempt} earlier={attempts.slice(place + 1)} />
          ))}
        </Table>
      )}
    </Panel>
  );
}

function LiveRow({ wake }: { wake: LiveWake }): VNode {
  const tone = wake.state === "running" ? "info" : wake.state === "failed" ? "bad" : "warn";
  return (
    <tr>
      <td class="narrow muted">{wake.arrived_at !== null && <Time at={wake.arrived_at} />}</td>
      <td class="cell">
        <Badge tone={tone}>{wake.state}</Badge>{" "}
        {wake.next_at !== null && (
          <span class="muted">
            next try <RelativeTime at={wake.next_at} />
          </span>
        )}
      </td>
      <Subject wake={wake} />
      <td class="number">{wake.attempts + (wake.state === "failed" ? 0 : 1)}</td>
      <td />
      <Spend usage={wake.reserved} suffix=" held" />
    </tr>
  );
}

function AttemptRow({ attempt, earlier }: { attempt: Attempt; earlier: readonly Attempt[] }): VNode {
  const isDecision = attempt.result === "approved" || attempt.result === "rejected";
  const failures = earlier.filter(({ key, result }) => key === attempt.key && result === "failed").length;
  return (
    <tr>
      <td class="narrow muted">
        <Time at={attempt.at} />
      </td>
      <td>
        <Badge tone={resultTones[attempt.result]}>{attempt.result}</Badge>
      </td>
      <Subject wake={attempt} />
      <td class="number">{!isDecision && failures + 1}</td>
      <td class="number">{attempt.duration_ms !== null && duration(attempt.duration_ms)}</td>
      <Spend usage={attempt.spend} />
    </tr>
  );
}

function Subject({ wake }: { wake: LiveWake | Attempt }): VNode {
  return (
    <>
      <td class="cell wide-only">
        <Text>{wake.query_id}</Text>
      </td>
      <td class="literal muted wide-only" title={wake.key}>
        {wake.key.slice(-8)}
      </td>
      <td class="number">{count(wake.changes)}</td>
    </>
  );
}

function Spend({ usage, suffix = "" }: { usage: Usage | null; suffix?: string }): VNode {
  return (
    <>
      <td class="number">{usage?.tokens ? count(usage.tokens) + suffix : ""}</td>
      <td class="number">{usage?.cost ? cost(usage.cost) + suffix : ""}</td>
    </>
  );
}
