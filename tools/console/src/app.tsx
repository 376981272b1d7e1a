// Signing in and out, around the shell.
import { useEffect, useMemo, useState } from "preact/hooks";
import { makeApi } from "./api/client.js";
import { CallerContext } from "./api/load.js";
import { finishSignIn } from "./api/oidc.js";
import { identify, nameOf, SessionContext, storedSessions, storeSessions } from "./api/session.js";
import type { Session } from "./api/session.js";
import { go, href, usePlace } from "./router.js";
import { Shell } from "./shell.js";
import { Dialog, Form } from "./ui/form.js";
import { ReviewLink } from "./views/review.js";
import { SignIn } from "./views/sign_in.js";

const TENANT_KEY = "bothy.tenant";
const linkSecret = (): string | null => new URLSearchParams(location.hash.slice(1)).get("token");

function Console({ isCallback }: { isCallback: boolean }) {
  const [sessions, setSessions] = useState(storedSessions),
    [session] = sessions,
    secret = linkSecret();
  const [tenant, setTenant] = useState(sessionStorage.getItem(TENANT_KEY) ?? "");
  const [error, setError] = useState<Error>(),
    [offered, setOffered] = useState<Session>();
  const [isArriving, setArriving] = useState(isCallback || secret !== null);
  const keep = (next: Session[]) => {
    storeSessions(next);
    setSessions(next);
    setError(undefined);
  };
  const arrive = async () => {
    const query = new URLSearchParams(location.search);
    go(isCallback ? href([]) : location.pathname + location.search, "replaceState");
    if (secret === null) {
      const finished = await finishSignIn(query);
      keep(finished.sessions);
      go(finished.returnTo, "replaceState");
      return;
    }
    // Any page can send a browser to a link with a token of its own, so one never replaces another's unasked.
    const next = await identify(secret, false);
    if (!session || (nameOf(next) === nameOf(session) && next.isWhole)) keep([next, ...sessions.slice(1)]);
    else setOffered(next);
  };
  useEffect(() => {
    if (isCallback || secret !== null)
      void arrive()
        .catch((failure: unknown) => {
          setError(failure as Error);
        })
        .finally(() => {
          setArriving(false);
        });
  }, [secret]);
  useEffect(() => {
    addEventListener("storage", () => {
      setSessions(storedSessions());
    });
  }, []);

  const caller = useMemo(() => {
    const onRefused = (refusal: Error) => {
      keep(storedSessions().filter((each) => each.secret !== session?.secret));
      setError(refusal);
    };
    return { secret: session?.secret ?? "", tenant: session?.tenant ? undefined : tenant, onRefused };
  }, [session?.secret, tenant]);
  const signOut = async () => {
    await Promise.allSettled(
      sessions.filter((each) => each.isOwn).map((each) => makeApi(each).token.revoke({ token: each.secret })),
    );
    keep([]);
  };
  const chooseTenant = (name: string) => {
    sessionStorage.setItem(TENANT_KEY, name);
    setTenant(name);
  };

  if (isArriving)
    return (
      <main class="door">
        <div class="loading" role="status">
          Signing in…
        </div>
      </main>
    );
  if (!session)
    return (
      <SignIn
        error={error}
        onSignedIn={(next) => {
          keep([next]);
        }}
      />
    );
  const decline = () => {
    setOffered(undefined);
  };
  return (
    <SessionContext.Provider value={session}>
      <CallerContext.Provider value={caller}>
        <Shell sessions={sessions} onSwitch={keep} onTenant={chooseTenant} onSignOut={signOut} error={error} />
        {offered && (
          <Dialog title="Change who is signed in?" onClose={decline}>
            <Form submit="Change" onClose={decline} run={() => Promise.resolve([offered]).then(keep)}>
              <p>
                You are <b>{nameOf(session)}</b>. The link that you opened is for <b>{nameOf(offered)}</b>. If you did
                not ask for it, cancel.
              </p>
            </Form>
          </Dialog>
        )}
      </CallerContext.Provider>
    </SessionContext.Provider>
  );
}

export function App() {
  const [first] = usePlace().parts;
  return first === "review" ? (
    <ReviewLink key={linkSecret()} secret={linkSecret() ?? ""} />
  ) : (
    <Console isCallback={first === "callback"} />
  );
}
