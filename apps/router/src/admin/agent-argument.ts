import { Subscriber } from "@drasi-agent-router/contracts";
import { z } from "zod";

/** `<namespace>/<app-id>/<agent-name>`, as `subscriberKey` writes it. The name may hold slashes. */
export const agentArgument: z.ZodType<Subscriber> = z.string().transform((text, context) => {
  const [namespace, app_id, ...name] = text.split("/");
  const { data } = Subscriber.safeParse({ namespace, app_id, agent_name: name.join("/") });
  if (!data) context.addIssue("must be <namespace>/<app-id>/<agent-name>");
  return data ?? z.NEVER;
});
