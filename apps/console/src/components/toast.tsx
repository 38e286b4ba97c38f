import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Text } from "./text.tsx";

const shownMs = 8_000;
const toasts = new EventTarget();

/** Says how an action ended. The row that it was started from has often left the screen by then. */
export function toast(message: string): void {
  toasts.dispatchEvent(new CustomEvent("toast", { detail: message }));
}

export function Toasts(): VNode {
  const [shown, setShown] = useState<{ message: string } | undefined>(undefined);
  useEffect(() => {
    const show = (event: Event): void => setShown({ message: (event as CustomEvent<string>).detail });
    toasts.addEventListener("toast", show);
    return () => toasts.removeEventListener("toast", show);
  }, []);
  useEffect(() => {
    const timer = setTimeout(() => setShown(undefined), shownMs);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div class="toast" role="status">
      {shown && <Text>{shown.message}</Text>}
    </div>
  );
}
