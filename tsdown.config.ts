import { defineConfig } from "tsdown";
import manifest from "./package.json" with { type: "json" };

// Each public subpath is bundled from the source file that its `drasi-source` condition names.
const subpaths = Object.entries(manifest.exports).flatMap(([subpath, target]) =>
  typeof target === "string" ? [] : [[subpath.slice(2), target["drasi-source"]]],
);

export default defineConfig({
  entry: {
    ...Object.fromEntries(subpaths),
    cli: "./apps/cli/src/index.ts",
    "forecast-process": "./apps/cli/src/forecast/forecast-process.ts",
  },
  platform: "node",
  fixedExtension: false,
  dts: { oxc: true },
  inputOptions: {
    checks: { pluginTimings: false },
    resolve: { conditionNames: ["drasi-source", "node", "import", "default"] },
  },
});
