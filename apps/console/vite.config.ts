import { defaultClientConditions, defineConfig } from "vite";

export default defineConfig({
  // Relative URLs work under any path prefix.
  base: "./",
  resolve: { conditions: ["drasi-source", ...defaultClientConditions] },
  build: {
    outDir: "../../dist/console",
    emptyOutDir: true,
    // The content security policy allows no data: URL.
    assetsInlineLimit: 0,
    modulePreload: false,
    license: { fileName: "licenses.txt" },
  },
});
