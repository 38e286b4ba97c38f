import type { VNode } from "preact";
import { isDisconnected } from "./api/client.ts";
import { useLive } from "./api/live.ts";
import { signOut, useSessionQuery } from "./api/session.ts";
import { Badge, Notice } from "./components/layout.tsx";
import { Time } from "./components/time.tsx";
import { toast } from "./components/toast.tsx";
import icon from "./icon.svg";
import { hrefOf, type Route } from "./navigation/route.ts";

const tabs = [
  ["overview", "Overview"],
  ["needs-you", "Needs you"],
  ["row", "Find a row"],
  ["what-if", "What if"],
] as const;

export function TopBar({ screen, onSkip }: { screen: Route["screen"]; onSkip: () => void }): VNode {
  const session = useSessionQuery().data;
  const { data, error, dataUpdatedAt } = useLive("overview", { span: "15m" });
  const isLost = isDisconnected(error);
  const needs = data ? data.totals.approvals + data.totals.dead_letters + data.totals.gaps : 0;
  const leave = (): void =>
    void signOut().catch((failure: Error) => toast(`You are still signed in. ${failure.message}`));
  return (
    <header class="top">
      <div class="top-bar">
        <button type="button" class="skip" onClick={onSkip}>
          Skip to the content
        </button>
        <span class="brand">
          <img src={icon} alt="" width={20} height={20} />
          Agent router
        </span>
        <nav aria-label="Screens">
          {tabs.map(([tab, label]) => (
            <a key={tab} href={hrefOf({ screen: tab })} aria-current={tab === screen ? "page" : undefined}>
              {label} {tab === "needs-you" && needs > 0 && <Badge tone="warn">{needs > 99 ? "99+" : needs}</Badge>}
            </a>
          ))}
        </nav>
        <div class="inline muted">
          {session?.role === "viewer" && <Badge tone="plain">View only</Badge>}
          <span class={`dot ${isLost ? "bad" : "good"}`} />
          {isLost ? "Not connected" : "Live"}
          {session?.needs_token && (
            <button type="button" class="quiet" onClick={leave}>
              Sign out
            </button>
          )}
        </div>
      </div>
      {isLost && (
        <Notice tone="bad">
          <b>The connection is lost.</b> The console keeps trying.{" "}
          {data && (
            <>
              What you see is from <Time at={dataUpdatedAt} />.
            </>
          )}
        </Notice>
      )}
    </header>
  );
}
