/** A view. It is kept in the URL's fragment, which works under any prefix and keeps rows' keys out of servers' logs. */
export type Route =
  | { readonly screen: "overview"; readonly search?: string | undefined; readonly span?: string | undefined }
  | { readonly screen: "query"; readonly query: string }
  | { readonly screen: "row"; readonly query?: string | undefined; readonly key?: RowKey | undefined }
  | { readonly screen: "agent"; readonly agent: string }
  | { readonly screen: "needs-you" }
  | {
      readonly screen: "what-if";
      readonly agent?: string | undefined;
      readonly query?: string | undefined;
      /** The fields of the form that differ from today's settings. */
      readonly edits?: Readonly<Record<string, string>> | undefined;
    }
  | { readonly screen: "not-found" };

export type RowKey = Readonly<Record<string, string>>;

export function hrefOf({ screen, ...fields }: Route): string {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries<string | RowKey | undefined>(fields)) {
    if (typeof value === "string") parameters.set(name, value);
    else for (const [member, text] of Object.entries(value ?? {})) parameters.set(`${name}.${member}`, text);
  }
  const search = parameters.toString().replaceAll("%2F", "/");
  return `#/${screen === "overview" ? "" : screen}${search && `?${search}`}`;
}

export function routeOf(hash: string): Route {
  const [, screen = "", search] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  const parameters = new URLSearchParams(search);
  const field = (name: string): string | undefined => parameters.get(name) ?? undefined;
  const [agent, query] = [field("agent"), field("query")];
  if (screen === "") return { screen: "overview", search: field("search"), span: field("span") };
  if (screen === "query" && query) return { screen, query };
  if (screen === "row") return { screen, query, key: membersOf(parameters, "key.") };
  if (screen === "agent" && agent) return { screen, agent };
  if (screen === "needs-you") return { screen };
  if (screen === "what-if") return { screen, agent, query, edits: membersOf(parameters, "edits.") };
  return { screen: "not-found" };
}

function membersOf(parameters: URLSearchParams, prefix: string): RowKey | undefined {
  const members = [...parameters].filter(([name]) => name.startsWith(prefix));
  if (members.length === 0) return undefined;
  return Object.fromEntries(members.map(([name, value]) => [name.slice(prefix.length), value]));
}
