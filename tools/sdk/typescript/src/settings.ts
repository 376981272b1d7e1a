// Which cluster, and as whom: the program's choice, then the environment's, then the saved profile's.
import { readFileSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { BothyError } from "./errors.js";

export interface Settings {
  /** BOTHY_URL: "https://HOST[:PORT]" */
  url?: string | undefined;
  /** BOTHY_TOKEN */
  token?: string | undefined;
  /** BOTHY_ADMIN_TOKEN: an operator's key. */
  adminToken?: string | undefined;
  /** BOTHY_CA: a file in PEM. Default Node's own authorities. */
  caFile?: string | undefined;
  /** As for `forTenant`. BOTHY_TENANT, unless `token` is given here. */
  tenant?: string | undefined;
  /** For each try of a call that is short by nature. Default 2 minutes. */
  timeoutMs?: number | undefined;
  /** How long a failure that can pass is tried again. Default a minute; 0 is not at all. */
  retryForMs?: number | undefined;
}

interface Place {
  url: string;
  token: string;
  adminToken: string;
  caFile: string;
}

const PROFILE_VERSION = 1;

function origin(url: string): string {
  if (/^https:\/\/(\[[\da-f:.]+\]|[\w.-]+)(:\d+)?\/*$/i.test(url) && URL.canParse(url)) return new URL(url).origin;
  const shown = url.slice(Math.max(url.lastIndexOf("@"), 0)); // What stands before an @ may be a password.
  throw new BothyError("INVALID_ARGUMENT", `the cluster's URL "${shown}" is not of the form https://HOST[:PORT]`);
}

function readProfile(): Place | undefined {
  const { XDG_CONFIG_HOME: config = "", HOME: home } = process.env;
  if (!isAbsolute(config) && !home) return undefined;
  const path = join(isAbsolute(config) ? config : join(home ?? "", ".config"), "bothy", "profile.json");
  let saved: Record<string, unknown> | null = null;
  try {
    saved = JSON.parse(new TextDecoder().decode(readFileSync(path))) as Record<string, unknown> | null;
  } catch (error) {
    // The parser's own sentence may quote a token.
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT") return undefined;
    if (code) throw new BothyError("FAILED_PRECONDITION", `cannot read the profile ${path}: ${code}`);
  }
  const text = (key: string): string => (typeof saved?.[key] === "string" ? saved[key] : "");
  if (typeof saved?.version !== "number" || !text("url")) {
    throw new BothyError(
      "MALFORMED",
      `the profile ${path} is not JSON with a version and a URL; correct or remove it`,
      "invalid_argument",
    );
  }
  if (saved.version !== PROFILE_VERSION) {
    throw new BothyError(
      "UNSUPPORTED_VERSION",
      `the profile ${path} has version ${saved.version}; upgrade this SDK`,
      "failed_precondition",
    );
  }
  const caFile = text("ca_file") && resolve(dirname(path), text("ca_file"));
  return { url: origin(text("url")), token: text("token"), adminToken: text("admin_token"), caFile };
}

/** @internal */
export function choose(given: Settings): Place {
  const first = (...choices: (string | undefined)[]): string => choices.find(Boolean) ?? "";
  const { env } = process,
    url = first(given.url, env.BOTHY_URL);
  let profile: Place | undefined;
  try {
    profile = readProfile();
  } catch (error) {
    if (!url) throw error; // A damaged profile stops only those who depend on it.
  }
  if (url && profile?.url !== origin(url)) profile = undefined; // Its tokens go to no other cluster.
  if (!url && !profile) {
    throw new BothyError(
      "FAILED_PRECONDITION",
      "no cluster is chosen; start one with `sudo bothy up`, or set BOTHY_URL and BOTHY_TOKEN",
    );
  }
  return {
    url: profile?.url ?? origin(url),
    token: first(given.token, env.BOTHY_TOKEN, profile?.token),
    adminToken: first(given.adminToken, env.BOTHY_ADMIN_TOKEN, profile?.adminToken),
    caFile: first(given.caFile, env.BOTHY_CA, profile?.caFile),
  };
}

/** @internal */
export function authorities(caFile: string): string | undefined {
  let text;
  try {
    text = caFile ? readFileSync(caFile, "utf8") : undefined;
  } catch (error) {
    throw new BothyError("INVALID_ARGUMENT", `cannot read the CA file: ${(error as Error).message}`);
  }
  if (text === undefined || text.includes("-----BEGIN CERTIFICATE-----")) return text;
  throw new BothyError("INVALID_ARGUMENT", `the CA file ${caFile} holds no certificate in PEM`);
}
