import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { signIn } from "../api/session.ts";
import { Field, PageHead } from "../components/layout.tsx";
import { ErrorNotice } from "../components/loaded.tsx";

export function SignInScreen({ linkError }: { linkError: Error | null }): VNode {
  const [token, setToken] = useState("");
  const [error, setError] = useState(linkError);
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn(token.trim()).catch(setError);
  };
  return (
    <form class="panel padded stack wide" onSubmit={submit}>
      <PageHead title="Sign in" kind="Agent router">
        Give the console's <code>ADMIN_TOKEN</code>, or its <code>VIEW_TOKEN</code> to look without acting.
      </PageHead>
      <Field label="Token">
        <input
          type="password"
          required
          autoComplete="off"
          value={token}
          onInput={(event) => setToken(event.currentTarget.value)}
        />
      </Field>
      <ErrorNotice error={error} />
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}
