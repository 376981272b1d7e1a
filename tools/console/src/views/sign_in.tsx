import { ONCE, useLoad } from "../api/load.js";
import { beginSignIn, findProvider } from "../api/oidc.js";
import { identify } from "../api/session.js";
import type { Session } from "../api/session.js";
import { Action, Field, Form } from "../ui/form.js";
import { Failure, Page } from "../ui/parts.js";

export function SignIn({ error, onSignedIn }: { error?: Error; onSignedIn: (session: Session) => void }) {
  const { value: provider, error: unreachable, retry } = useLoad(findProvider, [], ONCE);
  return (
    <main class="door">
      <div class="card stack">
        <span class="brand">bothy</span>
        <Page title="Sign in" />
        {error && <Failure error={error} />}
        {unreachable && <Failure error={unreachable} retry={retry} />}
        {provider?.authorizationEndpoint && (
          <Action label="Sign in with your team's account" look="primary" run={() => beginSignIn(provider)} />
        )}
        <p class="muted">
          On a machine with the command line, <code>bothy console</code> opens this page signed in.
        </p>
        <Form submit="Sign in" run={(_, field) => identify(field("token"), false).then(onSignedIn)}>
          <Field label="Or give a token" name="token" kind="password" required />
        </Form>
      </div>
    </main>
  );
}
