import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../api/live.ts";
import { ErrorNotice } from "./loaded.tsx";
import { toast } from "./toast.tsx";

interface DialogProps {
  readonly title: string;
  readonly onClose: () => void;
  readonly children: ComponentChildren;
}

/** Is modal for as long as it is rendered. The browser keeps the focus inside it, and gives it back afterwards. */
export function Dialog({ title, onClose, children }: DialogProps): VNode {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <div class="stack wide">
        <h2 id={id}>{title}</h2>
        {children}
      </div>
    </dialog>
  );
}

interface ConfirmProps extends DialogProps {
  /** The words on the button. */
  readonly verb: string;
  readonly isDanger?: boolean;
  readonly isReady?: boolean;
  /** Resolves with what to tell the user. */
  readonly act: () => Promise<string>;
}

/** Asks before it acts. Lists move as they are refreshed, so the click alone may have been meant for another row. */
export function Confirm({ title, verb, isDanger, isReady = true, act, onClose, children }: ConfirmProps): VNode {
  const action = useAction(async () => {
    toast(await act());
    onClose();
  });
  const canAct = isReady && !action.isPending;
  const submit = (event: Event): void => {
    event.preventDefault();
    if (canAct) action.mutate();
  };
  return (
    <Dialog title={title} onClose={onClose}>
      <form class="stack wide" onSubmit={submit}>
        {children}
        <ErrorNotice error={action.error} />
        <div class="inline dialog-buttons">
          <button type="button" onClick={onClose}>
            {action.isPending ? "Close" : "Cancel"}
          </button>
          <button type="submit" class={isDanger ? "danger" : "primary"} aria-disabled={!canAct}>
            {action.isPending ? "Working…" : verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
