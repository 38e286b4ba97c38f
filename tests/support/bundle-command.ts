// Vitest's global set-up. The bundled command is what users run, and it starts in a third of its source's time.
import { bundle, forecastProcess } from "./bundle.ts";
import { Scope } from "./scope.ts";

export async function setup() {
  const scope = new Scope();
  process.env.DRASI_TEST_COMMAND ??= await bundle(scope, "apps/cli/src/main.ts", [], forecastProcess);
  process.env.NODE_COMPILE_CACHE ??= scope.directory();
  return () => scope.close();
}
