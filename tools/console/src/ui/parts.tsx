// The small pieces of every view.
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import type { Load } from "../api/load.js";
import { ago, moment, sentence, visible, words } from "../format.js";

export interface Parent {
  children?: ComponentChildren;
}

const TONES = {
  good: "running ready active succeeded serving accepted passed ok allowed added resolved",
  busy: "starting verifying rolling_back queued restarting started modified draining",
  wait: "review pending cordoned invited suspended",
  bad: "failed lost unreachable revoked broken deleted",
};

export function Badge({ state, tone }: { state: string; tone?: keyof typeof TONES }) {
  const known = Object.entries(TONES).find(([, states]) => states.split(" ").includes(state.toLowerCase()));
  return <span class={`badge ${tone ?? known?.[0] ?? ""}`}>{words(state)}</span>;
}

export function When({ time }: { time?: Date }) {
  return time ? (
    <time dateTime={time.toISOString()} title={moment(time)}>
      {ago(time, Date.now())}
    </time>
  ) : (
    <>–</>
  );
}

/** A link to a tenant's app. */
export function Outside({ url, children }: { url: string } & Parent) {
  const text = children ?? url.replace("https://", "");
  return url.startsWith("https://") ? (
    <a href={url} target="_blank" rel="noopener noreferrer" class="outside">
      {text}
    </a>
  ) : (
    <>{text}</>
  );
}

export function Empty({ title, command, children }: { title: string; command?: string } & Parent) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {command && <code>{command}</code>}
    </div>
  );
}

export function Failure({ error, retry }: { error: Error; retry?: () => void }) {
  return (
    <div class="notice bad" role="alert">
      <span>{sentence(error.message)}</span>
      {retry && <button onClick={retry}>Try again</button>}
    </div>
  );
}

export function Loaded<T>({ load, children }: { load: Load<T>; children: (value: T) => ComponentChildren }) {
  return (
    <>
      {load.error && <Failure error={load.error} retry={load.retry} />}
      {load.value !== undefined
        ? children(load.value)
        : !load.error && (
            <div class="loading" role="status">
              Loading…
            </div>
          )}
    </>
  );
}

interface PageProps extends Parent {
  title: string;
  /** The list that it is from: a name and an address. */
  back?: [string, string];
  badge?: ComponentChildren;
  actions?: ComponentChildren;
}

export function Page({ title, back, badge, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${visible(title)} · bothy`;
  }, [title]);
  return (
    <>
      <header class="page">
        <div>
          {back && (
            <a class="back" href={back[1]}>
              {back[0]}
            </a>
          )}
          <h1>
            {title} {badge}
          </h1>
        </div>
        <div class="row">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Section({ title, actions, children }: { title: string; actions?: ComponentChildren } & Parent) {
  return (
    <section>
      <header>
        <h2>{title}</h2>
        <div class="row">{actions}</div>
      </header>
      {children}
    </section>
  );
}

/** Those whose value is empty are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  const facts = Object.entries(of).filter(([, value]) => value);
  return (
    <dl class="facts">
      {facts.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Stat({ name, children }: { name: string } & Parent) {
  return (
    <div class="stat">
      <span class="muted">{name}</span>
      <strong>{children}</strong>
    </div>
  );
}

interface MeterProps {
  used: number;
  /** 0 for none. */
  limit: number;
  format: (value: number) => string;
  /** To go over it is no fault. */
  isSoft?: boolean;
}

export function Meter({ used, limit, format, isSoft }: MeterProps) {
  const share = limit ? used / limit : 0;
  return (
    <span class="meter">
      <span>
        {format(used)}
        {limit > 0 && <span class="muted"> of {format(limit)}</span>}
      </span>
      {limit > 0 && (
        <span class={`bar ${isSoft ? "" : share >= 1 ? "bad" : share >= 0.8 ? "wait" : ""}`}>
          <i style={{ width: `${Math.min(100, share * 100)}%` }} />
        </span>
      )}
    </span>
  );
}

interface TabsProps {
  /** Labels, by key. */
  tabs: Record<string, string>;
  chosen: string;
  address: (key: string) => string;
}

export function Tabs({ tabs, chosen, address }: TabsProps) {
  return (
    <nav class="tabs" aria-label="Parts of this page">
      {Object.entries(tabs).map(([key, label]) => (
        <a key={key} href={address(key)} aria-current={key === chosen ? "page" : undefined}>
          {label}
        </a>
      ))}
    </nav>
  );
}
