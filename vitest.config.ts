import { defineConfig } from "vitest/config";

const realServers = { testTimeout: 360_000, hookTimeout: 900_000, fileParallelism: false };
const needsOnlyNode = { testTimeout: 120_000, hookTimeout: 60_000 };
const installsFrameworks = { globalSetup: "tests/frameworks/install.ts" };

/** Files that take more than a few seconds of a core. Without them, `npm test` takes under three minutes on two. */
const slow = [
  "tests/simulation/*.test.ts",
  "apps/cli/src/forecast/forecast-pool.test.ts",
  "packages/reaction/src/{history/query-history,rows/kept-rows}.test.ts",
  "packages/reaction/src/sources/{drasi-server/query-result,sql/stored-result}.test.ts",
  "packages/runtime/src/queue/{compactor,full-size,garbage}.test.ts",
  "packages/testing/src/forecast.test.ts",
  "tests/local/{*-kill,*-kills,*-command,*-commands,operator-*,console-*}.test.ts",
  "tests/local/consumer-{approvals,backlogs,current-rows,gaps,handling,lanes,outages}.test.ts",
  "tests/local/consumer-{pacing,replay,replay-faults,spend,stale,waits}.test.ts",
  "tests/local/mcp-{client,events,gateway-clients,gateway-guards,gateway-reads,webhooks}.test.ts",
  "tests/local/{router-history,router-rows,router-rows-sources,sql-source,limits,intent-rollback}.test.ts",
  "tests/local/{backend-processes,cli,damaged-documents,docs-code,embedded-operations,trying-it}.test.ts",
  "tests/local/forecast-agreement.test.ts",
];

export default defineConfig({
  ssr: { resolve: { conditions: ["drasi-source", "node"] } },
  test: {
    globalSetup: "tests/support/bundle-command.ts",
    maxWorkers: "100%",
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: [
            "{packages,apps}/*/src/**/*.test.ts",
            "typespec/*.test.ts",
            "tests/{local,stored-formats}/**/*.test.ts",
          ],
          exclude: slow,
          ...needsOnlyNode,
        },
      },
      { extends: true, test: { name: "slow", include: slow, ...needsOnlyNode } },
      {
        extends: true,
        test: { name: "frameworks", include: ["tests/frameworks/*.test.ts"], ...needsOnlyNode, ...installsFrameworks },
      },
      { extends: true, test: { name: "dapr", include: ["tests/dapr/**/*.test.ts"], ...realServers } },
      {
        extends: true,
        test: { name: "interop", include: ["tests/interop/**/*.test.ts"], ...realServers, ...installsFrameworks },
      },
      { extends: true, test: { name: "postgres", include: ["tests/postgres/**/*.test.ts"], ...realServers } },
      { extends: true, test: { name: "kubernetes", include: ["tests/kubernetes/**/*.test.ts"], ...realServers } },
      {
        extends: true,
        test: {
          name: "browser",
          include: ["tests/browser/**/*.test.ts"],
          globalSetup: ["tests/support/bundle-command.ts", "tests/browser/build-console.ts"],
          ...realServers,
        },
      },
      { extends: true, test: { name: "install", include: ["tests/install/**/*.test.ts"], ...realServers } },
    ],
  },
});
