import type { Remedy } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../api/client.ts";
import { useIsAdmin } from "../api/session.ts";
import { hrefOf, type Route } from "../navigation/route.ts";
import { ActionButton } from "./action-button.tsx";
import { Confirm } from "./dialog.tsx";
import { Text } from "./text.tsx";

interface RemedyProps {
  readonly remedy: Remedy;
  readonly query: string;
  readonly agent?: string | undefined;
  /** False if nothing is wrong, so that the button does not stand out. */
  readonly isNeeded?: boolean;
}

/** What to do about a reason, with a button if one call does it, and a link to the screen on which to go on. */
export function RemedyLine({ remedy, query, agent, isNeeded = true }: RemedyProps): VNode {
  const isAdmin = useIsAdmin();
  const next = nextScreenOf(remedy.screen, query, agent);
  return (
    <div class="remedy">
      <p>
        <b>What to do.</b> <Text>{remedy.text}</Text>
      </p>
      <div class="inline">
        {remedy.button && isAdmin && <RemedyButton {...remedy.button} text={remedy.text} isPrimary={isNeeded} />}
        {next && (
          <a class="button" href={hrefOf(next.route)}>
            {next.label}
          </a>
        )}
      </div>
    </div>
  );
}

type RemedyButtonProps = NonNullable<Remedy["button"]> & { readonly text: string; readonly isPrimary: boolean };

function RemedyButton({ label, action, text, isPrimary }: RemedyButtonProps): VNode {
  const [isAsking, setAsking] = useState(false);
  const act = async (): Promise<string> => (await api.applyRemedy(action)).message;
  const mayWakeOften = action.kind === "resync" || action.kind === "replay";
  if (!mayWakeOften) {
    return (
      <ActionButton act={act} isPrimary={isPrimary}>
        {label}
      </ActionButton>
    );
  }
  return (
    <>
      <button type="button" class={isPrimary ? "primary" : undefined} onClick={() => setAsking(true)}>
        {label}
      </button>
      {isAsking && (
        <Confirm title={`${label}?`} verb={label} act={act} onClose={() => setAsking(false)}>
          <p>
            <Text>{text}</Text>
          </p>
          <p class="muted">The wakes that follow count against the agent's budget.</p>
        </Confirm>
      )}
    </>
  );
}

function nextScreenOf(
  screen: Remedy["screen"],
  query: string,
  agent: string | undefined,
): { label: string; route: Route } | undefined {
  if (screen === "query") return { label: "Open the query", route: { screen, query } };
  if (screen === "needs_you") return { label: "Open Needs you", route: { screen: "needs-you" } };
  if (screen === "what_if") return { label: "Try other settings", route: { screen: "what-if", agent, query } };
  return screen && agent ? { label: "Open the agent", route: { screen, agent } } : undefined;
}
