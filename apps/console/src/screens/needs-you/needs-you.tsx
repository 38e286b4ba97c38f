import type { NeedsYou } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useLive } from "../../api/live.ts";
import { useIsAdmin } from "../../api/session.ts";
import { Empty, PageHead, Panel } from "../../components/layout.tsx";
import { AgentLink, QueryLink } from "../../components/links.tsx";
import { FaultNotice, Loaded } from "../../components/loaded.tsx";
import { RemedyLine } from "../../components/remedy.tsx";
import { Time } from "../../components/time.tsx";
import { count, counted } from "../../text/quantities.ts";
import { Approvals } from "./approvals.tsx";
import { DeadLetters } from "./dead-letters.tsx";

export function NeedsYouScreen(): VNode {
  const isAdmin = useIsAdmin();
  const answer = useLive("needsYou", {});
  return (
    <>
      <PageHead title="Needs you">
        {isAdmin ? "What cannot go on without a person." : "Sign in with the admin token to see rows, and to act."}
      </PageHead>
      <Loaded from={answer}>
        {(data) => (
          <>
            {data.faults.map(({ agent, ...fault }) => (
              <FaultNotice key={agent} of={agent === null ? "The router" : <AgentLink agent={agent} />} fault={fault} />
            ))}
            <Approvals approvals={data.approvals} total={data.approval_count} isAdmin={isAdmin} />
            <DeadLetters groups={data.letter_groups} total={data.letter_count} now={data.now} isAdmin={isAdmin} />
            <Gaps gaps={data.gaps} total={data.gap_count} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Gaps({ gaps, total }: { gaps: NeedsYou["gaps"]; total: number }): VNode {
  return (
    <Panel title="Gaps" aside={total > 0 && `${count(total)} in the last day`}>
      {total === 0 && (
        <Empty title="No gap in the last day.">
          If deliveries are lost on the way to an agent, you can fill the gap here.
        </Empty>
      )}
      <ul class="items">
        {gaps.map(({ agent, query_id: query, missed, since, until, reported_at, id, remedy }) => (
          <li key={[agent, query, id, reported_at].join()} class="stack">
            <div>
              <AgentLink agent={agent} /> missed <b>{counted(missed, "change")}</b> of <QueryLink query={query} />,
              between <Time at={since} /> and <Time at={until} />.
            </div>
            <RemedyLine remedy={remedy} query={query} agent={agent} />
          </li>
        ))}
      </ul>
    </Panel>
  );
}
