import type { Forecast, ForecastOutcome, ForecastSettings } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { Chart } from "../../components/chart.tsx";
import { Empty, Notice, Panel, Table, type Tone } from "../../components/layout.tsx";
import { Sentence } from "../../components/text.tsx";
import { Time, timeText } from "../../components/time.tsx";
import { toast } from "../../components/toast.tsx";
import { cost, count, counted, duration } from "../../text/quantities.ts";
import { codeOf } from "./proposal.ts";

const measures: readonly (readonly [string, (outcome: ForecastOutcome) => number | null, (value: number) => string])[] =
  [
    ["Wakes", (outcome) => outcome.wakes, count],
    ["Cost", (outcome) => outcome.cost, cost],
    ["Tokens", (outcome) => outcome.tokens, count],
    ["Changes handled", (outcome) => outcome.handled, count],
    ["Filtered", (outcome) => outcome.filtered, count],
    ["Merged", (outcome) => outcome.merged, count],
    ["Skipped", (outcome) => outcome.skipped, count],
    ["Still waiting", (outcome) => outcome.waiting, count],
    ["Longest wait", (outcome) => outcome.longestWaitMs, duration],
  ];

/** With these, fewer wakes may be a mistake and not a saving. */
const isWarning = ({ code }: { code: string }): boolean => code === "dead_letters" || code === "rows_differ";

export function Comparison(props: {
  queryId: string;
  forecast: Forecast;
  proposal: ForecastSettings | undefined;
}): VNode {
  const { queryId, forecast, proposal } = props;
  const { changes, firstAt, lastAt, present, proposed, notes } = forecast;
  if (firstAt === null || lastAt === null) {
    return (
      <Empty title="Nothing changed in this span.">
        Choose a longer one, or come back when some rows have changed.
      </Empty>
    );
  }
  const span = (
    <span>
      {counted(changes, "change")}, from <Time at={firstAt} /> to <Time at={lastAt} />
    </span>
  );
  return (
    <>
      <Notes notes={notes.filter(isWarning)} tone="warn" />
      <Panel title="Forecast" aside={span}>
        <div class="padded stack">
          <p class="figure" role="status">
            {proposed
              ? `This would have been ${counted(proposed.wakes, "wake")}, ${proposed.wakes === present.wakes ? "as today" : `not ${count(present.wakes)}`}.`
              : `Today's settings give ${counted(present.wakes, "wake")}.`}
          </p>
          {!proposed && <p class="muted">Edit a setting, and run the forecast to compare.</p>}
          <WakeChart forecast={forecast} />
        </div>
        <Outcomes present={present} proposed={proposed} />
      </Panel>
      <Notes notes={notes.filter((note) => !isWarning(note))} tone="plain" />
      {proposed && proposal && <CodePanel code={codeOf(queryId, proposed.settings, proposal)} />}
    </>
  );
}

function Notes({ notes, tone }: { notes: Forecast["notes"]; tone: Tone }): VNode {
  return (
    <>
      {notes.map(({ code, message }) => (
        <Notice key={code + message} tone={tone}>
          <Sentence>{message}</Sentence>
        </Notice>
      ))}
    </>
  );
}

function WakeChart({ forecast: { timeline, present, proposed } }: { forecast: Forecast }): VNode {
  const per = `per ${duration(timeline.bucketMs)}`;
  return (
    <Chart
      summary={`Wakes ${per}`}
      times={timeline.changes.map((_, place) => timeline.startAt + place * timeline.bucketMs)}
      series={[
        { label: `Wakes ${per} today`, color: "--muted", values: present.wakesByBucket },
        ...(proposed ? [{ label: "Proposed", color: "--accent", values: proposed.wakesByBucket }] : []),
      ]}
      format={count}
      isWhole
      height={130}
    />
  );
}

function Outcomes({ present, proposed }: Pick<Forecast, "present" | "proposed">): VNode {
  const runsOut = ({ budgetRunsOut: end }: ForecastOutcome): string =>
    end ? `${timeText(end.at)} (${end.limit})` : "never";
  const head = (
    <>
      <th>Measure</th>
      <th class="number">Today</th>
      {proposed && <th class="number">Proposed</th>}
      {proposed && <th class="number">Difference</th>}
    </>
  );
  return (
    <Table label="Today beside the proposal" head={head}>
      {measures.map(([name, valueOf, format]) => {
        const [old, next] = [valueOf(present), proposed ? valueOf(proposed) : null];
        if (old === null) return null;
        const difference = (next ?? old) - old;
        return (
          <tr key={name}>
            <th scope="row">{name}</th>
            <td class="number">{format(old)}</td>
            {proposed && <td class="number strong">{next !== null && format(next)}</td>}
            {proposed && (
              <td class="number muted">
                {difference !== 0 && `${difference < 0 ? "−" : "+"}${format(Math.abs(difference))}`}
              </td>
            )}
          </tr>
        );
      })}
      <tr>
        <th scope="row">Budget runs out</th>
        <td class="number">{runsOut(present)}</td>
        {proposed && <td class="number strong">{runsOut(proposed)}</td>}
        {proposed && <td />}
      </tr>
    </Table>
  );
}

function CodePanel({ code }: { code: string }): VNode {
  const block = useRef<HTMLPreElement>(null);
  async function copy(): Promise<void> {
    try {
      await navigator.clipboard.writeText(code);
      toast("Copied.");
    } catch {
      // A page that came over plain HTTP from another machine has no clipboard.
      if (block.current) getSelection()?.selectAllChildren(block.current);
      toast("The browser did not allow that. The code is selected, for you to copy.");
    }
  }
  const button = (
    <button type="button" onClick={() => void copy()}>
      Copy
    </button>
  );
  return (
    <Panel title="As code" aside={button}>
      <pre ref={block} class="padded">
        {code}
      </pre>
      <p class="panel-foot">
        Merge it into the options of <code>createAgent</code>. Keep the subscription's instructions, schema and handler.
      </p>
    </Panel>
  );
}
