// Who is signed in. The secrets stay in this origin's storage; there is no cookie that another page could ride on.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Token } from "sdk/generated/types.js";
import { makeApi } from "./client.js";

const KEY = "bothy.sessions.1";

export interface Session extends Pick<Token, "tenant" | "principal" | "role" | "project"> {
  secret: string;
  /** It has no limits but its role's. */
  isWhole: boolean;
  /** The console was given it for itself, so signing out revokes it. A key that was typed in stays. */
  isOwn: boolean;
}

export async function identify(secret: string, isOwn: boolean): Promise<Session> {
  if (!/^[!-~]+$/.test(secret)) throw new Error("that is not a token; one starts with bothy_ and has no spaces");
  const { tenant, principal, role, project, workspaceId, methods, parentId } = (
    await makeApi({ secret }).token.identify()
  ).token;
  const isWhole = !project && !workspaceId && methods.length === 0;
  return { secret, tenant, principal, role, project, isWhole, isOwn: isOwn || (parentId !== "" && isWhole) };
}

/** The first is the one in use. A person has one for each of their tenants. */
export function storedSessions(): Session[] {
  try {
    return JSON.parse(localStorage.getItem(KEY) ?? "[]") as Session[];
  } catch {
    return [];
  }
}

export function storeSessions(sessions: Session[]): void {
  localStorage.setItem(KEY, JSON.stringify(sessions));
}

export const nameOf = (session: Session): string => `${session.principal} · ${session.tenant || "all tenants"}`;

/** What the console offers each role. The API is what enforces them. */
const ROLES = {
  read: ["admin", "developer", "reviewer"],
  write: ["admin", "developer"],
  usage: ["admin", "developer", "finance"],
  billing: ["admin", "finance"],
  audit: ["admin"],
  operate: ["admin"],
};
export type Right = keyof typeof ROLES;

export function may(session: Session | undefined, right: Right): boolean {
  return session !== undefined && ROLES[right].includes(session.role) && (right !== "operate" || !session.tenant);
}

/** Absent on the page of a review link. */
export const SessionContext = createContext<Session | undefined>(undefined);
export const useMay = (right: Right): boolean => may(useContext(SessionContext), right);
