// The browser's half of OpenID Connect's code flow, with PKCE. The scheduler has the other half.
import { identify } from "./session.js";
import type { Session } from "./session.js";

const KEY = "bothy.sign-in";

export type Provider = Record<"authorizationEndpoint" | "clientId" | "redirectUri" | "scope", string>;
type Attempt = Record<"state" | "nonce" | "codeVerifier" | "returnTo", string>;

async function ask<T>(body?: object): Promise<T> {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch("/sign-in", body ? post : {});
  const answer = (await response.json()) as T & { message: string };
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

export const findProvider = (): Promise<Provider> => ask();

const base64url = (content: Uint8Array): string =>
  btoa(String.fromCharCode(...content))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
const random = (): string => base64url(crypto.getRandomValues(new Uint8Array(32)));

export async function beginSignIn(provider: Provider): Promise<void> {
  const attempt: Attempt = {
    state: random(),
    nonce: random(),
    codeVerifier: random(),
    returnTo: location.pathname + location.search,
  };
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.codeVerifier));
  const url = new URL(provider.authorizationEndpoint);
  for (const [name, value] of Object.entries({
    response_type: "code",
    client_id: provider.clientId,
    redirect_uri: provider.redirectUri,
    scope: provider.scope,
    state: attempt.state,
    nonce: attempt.nonce,
    code_challenge: base64url(new Uint8Array(challenge)),
    code_challenge_method: "S256",
  }))
    url.searchParams.set(name, value);
  sessionStorage.setItem(KEY, JSON.stringify(attempt));
  location.assign(url);
}

export async function finishSignIn(query: URLSearchParams): Promise<{ sessions: Session[]; returnTo: string }> {
  const attempt = JSON.parse(sessionStorage.getItem(KEY) ?? "null") as Attempt | null;
  sessionStorage.removeItem(KEY);
  if (attempt?.state !== query.get("state")) throw new Error("this sign-in did not begin in this tab; begin it again");
  if (query.has("error"))
    throw new Error(`the provider refused: ${query.get("error_description") ?? query.get("error") ?? ""}`);
  const { codeVerifier, nonce, returnTo } = attempt;
  const answer = await ask<{ sessions: { secret: string }[] }>({ code: query.get("code") ?? "", codeVerifier, nonce });
  // One tenant that is suspended does not keep a person out of the others.
  const tried = await Promise.allSettled(answer.sessions.map(({ secret }) => identify(secret, true)));
  const sessions = tried.flatMap((each) => (each.status === "fulfilled" ? [each.value] : []));
  if (sessions.length === 0) throw (tried[0] as PromiseRejectedResult).reason;
  return { sessions, returnTo };
}
