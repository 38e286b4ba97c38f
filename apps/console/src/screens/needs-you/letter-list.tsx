import type { LetterSummary } from "@drasi-agent-router/admin/client";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { api } from "../../api/client.ts";
import { useOnce } from "../../api/live.ts";
import { Dialog } from "../../components/dialog.tsx";
import { Loaded } from "../../components/loaded.tsx";
import { useCursorPages } from "../../components/pager.tsx";
import { Change } from "../../components/rows.tsx";
import { Code, Text } from "../../components/text.tsx";
import { Time } from "../../components/time.tsx";
import { memberOf } from "../../text/json-text.ts";
import type { LetterRequest } from "./settle.ts";

/** A group's letters, oldest first. A letter's rows are asked for only when it is opened. */
export function LetterList({ letters, onClose }: { letters: LetterRequest; onClose: () => void }): VNode {
  const pages = useCursorPages();
  const request = { ...letters, after: pages.after, limit: 10 };
  const page = useOnce(["letters", request], (options) => api.listLetters(request, options));
  return (
    <Dialog title="Dead letters" onClose={onClose}>
      <Loaded from={page}>
        {({ dead_letters, next }) => (
          <div class="panel">
            <ul class="items">
              {dead_letters.map((letter) => (
                <LetterItem key={letter.id} letters={letters} letter={letter} />
              ))}
            </ul>
            {pages.pager(next)}
          </div>
        )}
      </Loaded>
      <div class="inline dialog-buttons">
        <button type="button" onClick={onClose}>
          Close
        </button>
      </div>
    </Dialog>
  );
}

function LetterItem({ letters, letter }: { letters: LetterRequest; letter: LetterSummary }): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <li>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          <Time at={letter.at} />{" "}
          <span class="muted">
            <Code>{letter.event_id ?? letter.id}</Code>
          </span>
        </summary>
        {isOpen && <LetterBody letters={letters} id={letter.id} />}
      </details>
    </li>
  );
}

function LetterBody({ letters: { keeper, agent }, id }: { letters: LetterRequest; id: string }): VNode {
  const letter = useOnce(["letter", keeper, agent, id], (options) => api.showLetter({ keeper, agent, id }, options));
  return (
    <Loaded from={letter}>
      {({ detail, original }) => {
        const payload =
          memberOf(original, ["data", "event", "payload"]) ?? memberOf(original, ["event", "payload"]) ?? "";
        const [before, after] = [memberOf(payload, ["before"]), memberOf(payload, ["after"])];
        return (
          <div class="stack letter">
            {detail && (
              <p>
                <Text>{detail}</Text>
              </p>
            )}
            <div class="block">
              {before || after ? (
                <Change before={before} after={after} />
              ) : (
                <Code>{original || "It was too large to keep."}</Code>
              )}
            </div>
          </div>
        );
      }}
    </Loaded>
  );
}
