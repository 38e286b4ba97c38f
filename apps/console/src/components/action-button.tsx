import type { VNode } from "preact";
import { useAction } from "../api/live.ts";
import { toast } from "./toast.tsx";

interface ActionButtonProps {
  /** Resolves with what to tell the user. */
  readonly act: () => Promise<string>;
  readonly isPrimary?: boolean;
  readonly children: string;
}

/** Acts at once, for what is cheap or can be undone. */
export function ActionButton({ act, isPrimary, children }: ActionButtonProps): VNode {
  const action = useAction(() => act().then(toast, (error: Error) => toast(`That failed. ${error.message}`)));
  return (
    <button
      type="button"
      class={isPrimary ? "primary" : undefined}
      aria-disabled={action.isPending}
      onClick={() => action.isPending || action.mutate()}
    >
      {children}
    </button>
  );
}
