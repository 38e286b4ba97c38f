import { defineConfig } from "vitest/config";

const realServers = { testTimeout: 360_000, hookTimeout: 900_000, fileParallelism: false };

export default defineConfig({
  ssr: { resolve: { conditions: ["drasi-source", "node"] } },
  test: {
    globalSetup: "tests/support/bundle-command.ts",
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: [
            "{packages,apps}/*/src/**/*.test.ts",
            "typespec/*.test.ts",
            "tests/{local,simulation,stored-formats}/**/*.test.ts",
          ],
          maxWorkers: "100%",
          testTimeout: 120_000,
          hookTimeout: 60_000,
        },
      },
      { extends: true, test: { name: "dapr", include: ["tests/dapr/**/*.test.ts"], ...realServers } },
      { extends: true, test: { name: "interop", include: ["tests/interop/**/*.test.ts"], ...realServers } },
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
