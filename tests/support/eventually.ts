import { setTimeout } from "node:timers/promises";

/**
 * Polls until the condition gives something other than false, null or undefined, and returns that. A throw counts as
 * not yet. To wait on an `expect`, use vitest's `expect.poll`.
 */
export async function eventually<T>(
  condition: () => T | Promise<T>,
  { withinMs = 30_000 }: { readonly withinMs?: number } = {},
): Promise<Exclude<NonNullable<T>, false>> {
  const deadlineMs = performance.now() + withinMs;
  let cause: unknown;
  do {
    try {
      const value = await condition();
      if (value !== false && value !== null && value !== undefined) return value as Exclude<NonNullable<T>, false>;
    } catch (error) {
      cause = error;
    }
    await setTimeout(20);
  } while (performance.now() < deadlineMs);
  throw new Error(`Not true within ${withinMs} ms: ${condition.toString()}`, { cause });
}
