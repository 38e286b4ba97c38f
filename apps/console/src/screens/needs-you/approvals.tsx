import type { OpenApproval } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../../api/client.ts";
import { Confirm } from "../../components/dialog.tsx";
import { Empty, Field, Panel } from "../../components/layout.tsx";
import { AgentLink, QueryLink } from "../../components/links.tsx";
import { Change } from "../../components/rows.tsx";
import { Code } from "../../components/text.tsx";
import { RelativeTime } from "../../components/time.tsx";
import { memberOf } from "../../text/json-text.ts";
import { count } from "../../text/quantities.ts";

interface Choice {
  readonly approval: OpenApproval;
  readonly approved: boolean;
}

export function Approvals(props: { approvals: readonly OpenApproval[]; total: number; isAdmin: boolean }): VNode {
  const { approvals, total, isAdmin } = props;
  const [choice, setChoice] = useState<Choice | undefined>(undefined);
  const [by, setBy] = useState("");

  async function decide({ approval: { agent, id }, approved }: Choice): Promise<string> {
    await api.decide({ agent, id, approved, by: by.trim() || undefined });
    return approved ? "Approved." : "Rejected.";
  }

  const verb = choice?.approved ? "Approve" : "Reject";
  return (
    <Panel title="Approvals" aside={total > 0 && `${count(total)} open`}>
      {total === 0 && (
        <Empty title="No approval is open.">
          When a handler calls <code>wake.askApproval()</code>, you decide here.
        </Empty>
      )}
      <ul class="items">
        {approvals.map((approval) => (
          <li key={`${approval.agent} ${approval.id}`} class="with-buttons">
            <Request approval={approval} />
            {isAdmin && (
              <div class="inline">
                <button type="button" onClick={() => setChoice({ approval, approved: false })}>
                  Reject
                </button>
                <button type="button" class="primary" onClick={() => setChoice({ approval, approved: true })}>
                  Approve
                </button>
              </div>
            )}
          </li>
        ))}
      </ul>
      {total > approvals.length && <p class="panel-foot">These {approvals.length} expire first. The rest follow.</p>}
      {choice && (
        <Confirm
          title={`${verb} this action?`}
          verb={verb}
          isDanger={!choice.approved}
          act={() => decide(choice)}
          onClose={() => setChoice(undefined)}
        >
          <Request approval={choice.approval} />
          <Field label="Your name" hint="optional, for the audit">
            <input
              maxLength={256}
              autoComplete="name"
              value={by}
              onInput={(event) => setBy(event.currentTarget.value)}
            />
          </Field>
        </Confirm>
      )}
    </Panel>
  );
}

/** The action is shown as the exact JSON that `onResume` will get, so that no value can pass for another field. */
function Request({ approval }: { approval: OpenApproval }): VNode {
  const { agent, query_id: query, action, note, change, asked_at, expires_at } = approval;
  return (
    <div class="stack">
      <div class="inline">
        <AgentLink agent={agent} />
        <span class="muted">on</span>
        <QueryLink query={query} />
        <span class="muted">
          Asked <RelativeTime at={asked_at} /> · expires <RelativeTime at={expires_at} />
        </span>
      </div>
      {action !== null && (
        <dl class="terms">
          <div>
            <dt>Action</dt>
            <dd class="action">
              <Code>{action}</Code>
            </dd>
          </div>
          {note !== null && (
            <div>
              <dt>Note</dt>
              <dd>
                <Code>{note}</Code>
              </dd>
            </div>
          )}
          {change !== null && (
            <div>
              <dt>Row</dt>
              <dd>
                <Change before={memberOf(change, ["before"])} after={memberOf(change, ["after"])} />
              </dd>
            </div>
          )}
        </dl>
      )}
    </div>
  );
}
