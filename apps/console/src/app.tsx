import type { VNode } from "preact";
import { useEffect, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks";
import { signIn, takeLinkToken, useSessionQuery } from "./api/session.ts";
import { Empty, Notice, PageHead } from "./components/layout.tsx";
import { Loaded } from "./components/loaded.tsx";
import { Toasts } from "./components/toast.tsx";
import { hrefOf, type Route } from "./navigation/route.ts";
import { useRoute } from "./navigation/use-route.ts";
import { AgentScreen } from "./screens/agent/agent.tsx";
import { NeedsYouScreen } from "./screens/needs-you/needs-you.tsx";
import { OverviewScreen } from "./screens/overview/overview.tsx";
import { QueryScreen } from "./screens/query/query.tsx";
import { RowScreen } from "./screens/row/row.tsx";
import { SignInScreen } from "./screens/sign-in.tsx";
import { WhatIfScreen } from "./screens/what-if/what-if.tsx";
import { TopBar } from "./top-bar.tsx";

/** A link's token is `exchanging` until the server has answered, and is then `none` or `refused`. */
type LinkToken = { readonly is: "none" | "exchanging" } | { readonly is: "refused"; readonly error: Error };

export function App(): VNode {
  const session = useSessionQuery();
  const link = useLinkToken();
  if (link.is === "exchanging") return <main />;
  if (session.data?.role) return <Console />;
  return (
    <main class="sign-in">
      <Loaded from={session}>{() => <SignInScreen linkError={link.is === "refused" ? link.error : null} />}</Loaded>
    </main>
  );
}

function useLinkToken(): LinkToken {
  const [link, setLink] = useState<LinkToken>({ is: location.hash.startsWith("#token=") ? "exchanging" : "none" });
  useLayoutEffect(() => {
    const exchange = (): void => {
      const token = takeLinkToken();
      if (token === undefined) return;
      setLink({ is: "exchanging" });
      signIn(token).then(
        () => setLink({ is: "none" }),
        (error: Error) => setLink({ is: "refused", error }),
      );
    };
    exchange();
    addEventListener("hashchange", exchange);
    return () => removeEventListener("hashchange", exchange);
  }, []);
  return link;
}

function Console(): VNode {
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  // A screen keeps its state while its search or form changes, and starts afresh for another query or agent.
  const view = route.screen === "query" || route.screen === "agent" ? hrefOf(route) : route.screen;
  const firstView = useRef<string | undefined>(view);
  useEffect(() => {
    if (firstView.current === view) return;
    firstView.current = undefined;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [view]);
  return (
    <>
      <TopBar screen={route.screen} onSkip={() => main.current?.focus()} />
      <main ref={main} tabIndex={-1}>
        <Screen key={view} route={route} />
      </main>
      <Toasts />
    </>
  );
}

function Screen({ route }: { route: Route }): VNode {
  const [fault] = useErrorBoundary((error) => reportError(error));
  if (fault)
    return <Notice tone="bad">This screen could not be drawn. If the console was upgraded, reload the page.</Notice>;
  switch (route.screen) {
    case "overview":
      return <OverviewScreen search={route.search ?? ""} span={route.span === "1h" ? "1h" : "15m"} />;
    case "query":
      return <QueryScreen queryId={route.query} />;
    case "row":
      return <RowScreen queryId={route.query} rowKey={route.key} />;
    case "agent":
      return <AgentScreen agent={route.agent} />;
    case "needs-you":
      return <NeedsYouScreen />;
    case "what-if":
      return <WhatIfScreen agent={route.agent} queryId={route.query} edits={route.edits ?? {}} />;
    case "not-found":
      return (
        <>
          <PageHead title="Not found" />
          <Empty title="The console has no such screen.">
            <a href={hrefOf({ screen: "overview" })}>Go to the overview</a>
          </Empty>
        </>
      );
  }
}
