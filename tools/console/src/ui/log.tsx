// Output as plain text. No escape sequence in it is obeyed.
import { useLayoutEffect, useRef } from "preact/hooks";

export const LOG_CHARS_MAX = 256 << 10;

/** Keeps the end of a log. */
export const logTail = (text: string): string => text.slice(-LOG_CHARS_MAX);

/** It follows the end, unless its reader has scrolled away from that. */
export function Log({ label, text }: { label: string; text: string }) {
  const box = useRef<HTMLPreElement>(null),
    follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text]);
  const scrolled = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement) => {
    follows.current = scrollHeight - scrollTop - clientHeight < 20;
  };
  return (
    <pre
      ref={box}
      class="log"
      role="group"
      aria-label={label}
      tabIndex={0}
      onScroll={(event) => {
        scrolled(event.currentTarget);
      }}
    >
      {text.length >= LOG_CHARS_MAX && <span class="muted">{"[Only the end is shown.]\n"}</span>}
      {text || <span class="muted">No output.</span>}
    </pre>
  );
}
