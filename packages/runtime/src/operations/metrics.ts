import type { HttpResponse } from "../ports/http.ts";

/** A `Registry` of prom-client. */
export interface MetricSource {
  getMetricsAsJSON(): Promise<object[]>;
}

/** Several agents in one process have the same metrics under different labels, and a page may name each only once. */
export async function metricsPage(sources: readonly MetricSource[]): Promise<HttpResponse> {
  const { AggregatorRegistry } = await import("prom-client");
  const merged = AggregatorRegistry.aggregate(await Promise.all(sources.map((each) => each.getMetricsAsJSON())));
  return { status: 200, headers: { "content-type": merged.contentType }, body: await merged.metrics() };
}
