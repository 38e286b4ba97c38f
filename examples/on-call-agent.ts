import { generateText, type LanguageModel, stepCountIs } from "ai";
import { toAiSdkTools } from "drasi-agent-router/adapters/ai-sdk";
import { type Agent, createAgent, wakePrompt } from "drasi-agent-router/consumer";
import type { Backend } from "drasi-agent-router/runtime";

export interface OnCallOptions {
  model: LanguageModel;
  backend: Backend;
  routerId: string;
  /** What to watch for, in plain words. */
  duty: string;
  /** A wake runs at least once, so drop a page whose key has been seen. */
  page: (summary: string, idempotencyKey: string) => Promise<void>;
}

/** The model reads its duty and picks its own subscriptions. Each wake then becomes a page. */
export async function startOnCallAgent({ model, backend, routerId, duty, page }: OnCallOptions): Promise<Agent> {
  const agent = createAgent({
    routerId,
    subscriber: { namespace: "local", app_id: "on-call", agent_name: "OnCall" },
    backend,
    pacing: { wakesMax: 20 },
    async onWake(wake) {
      const { instructions, data } = wakePrompt(wake, { redact: ["phone"], truncate: { note: 200 } });
      const { text } = await generateText({ model, system: instructions, prompt: data, abortSignal: wake.signal });
      await page(text, wake.idempotencyKey);
    },
  });
  await agent.start();
  try {
    await generateText({
      model,
      system: "You are on call. Subscribe to the queries that your duty needs, and to no others.",
      prompt: duty,
      tools: toAiSdkTools(await agent.tools()),
      stopWhen: stepCountIs(10),
    });
  } catch (error) {
    await agent.stop();
    throw error;
  }
  return agent;
}
