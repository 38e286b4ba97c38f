import { CallError, type CallOptions, type ConsoleApi } from "@drasi-agent-router/admin/client";
import {
  keepPreviousData,
  type UseMutationResult,
  type UseQueryResult,
  useMutation,
  useQuery,
} from "@tanstack/preact-query";
import { answers, api } from "./client.ts";

type Request<Name extends keyof ConsoleApi> = ConsoleApi[Name]["request"];
type Answer<Name extends keyof ConsoleApi> = ConsoleApi[Name]["answer"];

const pollMs = 2_000;
/** Longer than the server waits for a router or an agent. */
const answerMsMax = 20_000;

/**
 * Asks again every two seconds while the tab is visible, and asks nothing if `request` is false. The last answer stays
 * through a failure, and while the answer to a new request is on its way.
 */
export function useLive<Name extends keyof ConsoleApi>(
  name: Name,
  request: Request<Name> | false,
): UseQueryResult<Answer<Name>> {
  const call = api[name] as (request: unknown, options: CallOptions) => Promise<Answer<Name>>;
  return useQuery<Answer<Name>>({
    queryKey: ["live", name, request],
    queryFn: ({ signal }) => withDeadline(signal, (limited) => call(request, { signal: limited })),
    enabled: request !== false,
    refetchInterval: pollMs,
    ...(request !== false && { placeholderData: keepPreviousData }),
  });
}

/** A network that drops packets gives no error, and the screen would go on saying that it is live. */
async function withDeadline<Result>(
  signal: AbortSignal,
  ask: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const deadline = new AbortController();
  const message = "The console's server does not answer.";
  const timer = setTimeout(() => deadline.abort(new CallError(0, { code: "unreachable", message })), answerMsMax);
  try {
    return await ask(AbortSignal.any([signal, deadline.signal]));
  } finally {
    clearTimeout(timer);
  }
}

/** Asks once each time that it is shown or its key changes, for what is costly or must not change while it is read. */
export function useOnce<Result>(
  key: readonly unknown[],
  ask: (options: CallOptions) => Promise<Result>,
): UseQueryResult<Result> {
  return useQuery({
    queryKey: ["once", ...key],
    queryFn: ({ signal }) => ask({ signal }),
    staleTime: Infinity,
    gcTime: 0,
  });
}

/** Something that changes the router or an agent. The screen is read again after it, however it ends. */
export function useAction<Result, Input = void>(
  act: (input: Input) => Promise<Result>,
): UseMutationResult<Result, Error, Input> {
  return useMutation({ mutationFn: act, onSettled: () => void answers.invalidateQueries({ queryKey: ["live"] }) });
}
