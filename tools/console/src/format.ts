// Values as people read them. No I/O.

export const SECOND = 1000,
  MINUTE = 60 * SECOND,
  HOUR = 60 * MINUTE,
  DAY = 24 * HOUR;

/** Control characters become their symbols, and those that reorder text their numbers. */
export function visible(text: string): string {
  return text.replace(/\r\n|[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, (found) => {
    const code = found.charCodeAt(0);
    if (found === "\r\n") return "\n";
    return code < 0x20 ? String.fromCharCode(0x2400 + code) : `‹U+${code.toString(16).toUpperCase().padStart(4, "0")}›`;
  });
}

export const decode = (content: Uint8Array): string => new TextDecoder().decode(content);
export const count = (value: number): string => value.toLocaleString();
export const plural = (value: number, one: string, many = `${one}s`): string =>
  `${count(value)} ${value === 1 ? one : many}`;
/** "OUT_OF_MEMORY" as "out of memory". */
export const words = (word: string): string => word.toLowerCase().replaceAll("_", " ");
export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);
export const pairs = (labels: Record<string, string>): string =>
  Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(", ");
export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
// To make a format costs far more than to use one, and a table uses many.
const DIGITS = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const RELATIVE = new Intl.RelativeTimeFormat("en");
const brief = (value: number): string => (value < 100 ? DIGITS.format(value) : count(Math.round(value)));

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${brief(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power] ?? ""}`;
}

export const cores = (millicores: number): string =>
  `${brief(millicores / 1000)} ${millicores === 1000 ? "core" : "cores"}`;

/** A second costs a tiny fraction of a cent, so a small amount keeps three digits. */
export function money(amount: string | number, currency: string): string {
  const value = Number(amount),
    isSmall = value !== 0 && Math.abs(value) < 0.1;
  return value.toLocaleString(undefined, {
    ...(/^[A-Z]{3}$/.test(currency) ? { style: "currency", currency } : {}),
    ...(isSmall ? { maximumSignificantDigits: 3 } : {}),
  });
}

export function duration(ms: number): string {
  if (ms < SECOND) return `${Math.round(ms)} ms`;
  if (ms < MINUTE) return `${brief(Math.round(ms / 100) / 10)} s`;
  const [large, largeName, small, smallName] =
    ms < HOUR ? [MINUTE, "min", SECOND, "s"] : ms < DAY ? [HOUR, "h", MINUTE, "min"] : [DAY, "d", HOUR, "h"];
  const rest = Math.floor((ms % large) / small);
  return `${Math.floor(ms / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

export function ago(time: Date, nowMs: number): string {
  const ms = time.getTime() - nowMs;
  if (Math.abs(ms) < MINUTE) return ms > 5 * SECOND ? "in a moment" : "just now";
  const [size, unit] =
    Math.abs(ms) < HOUR
      ? [MINUTE, "minute" as const]
      : Math.abs(ms) < 2 * DAY
        ? [HOUR, "hour" as const]
        : [DAY, "day" as const];
  return RELATIVE.format(Math.round(ms / size), unit);
}

export const clock = (time: Date | number): string => CLOCK.format(time);
export const moment = (time: Date | number): string => MOMENT.format(time);
