// The address is the view. Opening one only ever reads: any page on the web can send a browser to it.
import { useEffect, useState } from "preact/hooks";

const BASE = "/console/";

export interface Place {
  parts: string[];
  query: URLSearchParams;
}

export function href(parts: string[], query: Record<string, string | number | undefined> = {}): string {
  const given = Object.entries(query).flatMap(([key, value]) => (value ? [[key, String(value)]] : []));
  return (
    BASE + parts.map(encodeURIComponent).join("/") + (given.length ? `?${new URLSearchParams(given).toString()}` : "")
  );
}

export function go(address: string, how: "pushState" | "replaceState" = "pushState"): void {
  history[how](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

function unescaped(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function here(): Place {
  const parts = location.pathname.slice(BASE.length).split("/").filter(Boolean).map(unescaped);
  return { parts, query: new URLSearchParams(location.search) };
}

/** This view, with those parameters changed. */
export function amended(query: Record<string, string | number | undefined>): string {
  return href(here().parts, { ...Object.fromEntries(here().query), ...query });
}

export function usePlace(): Place {
  const [, setTurn] = useState(0);
  useEffect(() => {
    const changed = () => {
      setTurn((turn) => turn + 1);
    };
    addEventListener("popstate", changed);
    return () => {
      removeEventListener("popstate", changed);
    };
  }, []);
  return here();
}

/** A parameter of the address, as state. */
export function useParameter(name: string): [string, (value: string) => void] {
  return [
    usePlace().query.get(name) ?? "",
    (value) => {
      go(amended({ [name]: value }), "replaceState");
    },
  ];
}

export function startRouter(): void {
  addEventListener("click", (event) => {
    const link = (event.target as Element).closest("a"),
      address = link?.getAttribute("href");
    if (!address?.startsWith(BASE) || link?.target || event.button || event.metaKey || event.ctrlKey || event.shiftKey)
      return;
    event.preventDefault();
    go(address);
  });
}
