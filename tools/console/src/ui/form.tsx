// Everything that changes something goes through Form.
import type { ComponentChildren } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import type { Api } from "sdk/generated/types.js";
import { reloadAll, useApi } from "../api/load.js";
import { Failure } from "./parts.js";
import type { Parent } from "./parts.js";

/** `field` gives what was typed in the field of that name. */
export type Run = (api: Api, field: (name: string) => string) => Promise<unknown>;
type Look = "primary" | "danger" | "outside";

function useRun(run: Run, onDone?: () => void) {
  const api = useApi(),
    [isBusy, setBusy] = useState(false),
    [error, setError] = useState<Error>();
  const start = async (form?: HTMLFormElement) => {
    if (isBusy) return;
    const data = new FormData(form);
    setBusy(true);
    setError(undefined);
    try {
      await run(api, (name) => ((data.get(name) as string | null) ?? "").replaceAll("\r\n", "\n").trim());
      form?.reset();
      onDone?.();
    } catch (failure) {
      setError(failure as Error);
    }
    setBusy(false);
    reloadAll();
  };
  return {
    isBusy,
    error,
    start,
    forget: () => {
      setError(undefined);
    },
  };
}

interface FormProps extends Parent {
  submit: string;
  run: Run;
  look?: Look;
  /** It was done, or cancelled. */
  onClose?: () => void;
}

export function Form({ submit, run, look, onClose, children }: FormProps) {
  const { isBusy, error, start } = useRun(run, onClose);
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        void start(event.currentTarget);
      }}
    >
      {children}
      {error && <Failure error={error} />}
      <div class="row end">
        {onClose && (
          <button type="button" onClick={onClose}>
            Cancel
          </button>
        )}
        <button class={look === "danger" ? look : "primary"} aria-busy={isBusy}>
          {submit}
        </button>
      </div>
    </form>
  );
}

export function Dialog({ title, onClose, children }: { title: string; onClose: () => void } & Parent) {
  const dialog = useRef<HTMLDialogElement>(null),
    id = useId();
  useEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => {
      opener?.focus();
    };
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

export function Notice({ title, onClose, children }: { title: string; onClose: () => void } & Parent) {
  return (
    <Dialog title={title} onClose={onClose}>
      <div class="stack">
        {children}
        <div class="row end">
          <button onClick={onClose}>Close</button>
        </div>
      </div>
    </Dialog>
  );
}

interface ActionProps extends Parent {
  label: string;
  run: Run;
  look?: Look;
  /** With this, it asks first, in a dialog that has the children. */
  ask?: string;
}

export function Action({ label, run, look, ask, children }: ActionProps) {
  const [isAsking, setAsking] = useState(false),
    { isBusy, error, start, forget } = useRun(run);
  const close = () => {
    setAsking(false);
  };
  return (
    <>
      <button
        type="button"
        class={look}
        aria-busy={isBusy}
        onClick={() => {
          if (ask) setAsking(true);
          else void start();
        }}
      >
        {label}
      </button>
      {ask && isAsking && (
        <Dialog title={ask} onClose={close}>
          <Form submit={label} run={run} look={look} onClose={close}>
            {children}
          </Form>
        </Dialog>
      )}
      {error && (
        <Notice title={`${label} failed`} onClose={forget}>
          <Failure error={error} />
        </Notice>
      )}
    </>
  );
}

interface FieldProps {
  label: string;
  name: string;
  initial?: string;
  hint?: ComponentChildren;
  required?: boolean;
  kind?: "lines" | "password" | "number";
  /** It takes the keyboard as it appears. */
  takesFocus?: boolean;
}

export function Field({ label, name, initial, hint, required, kind, takesFocus }: FieldProps) {
  const outer = useRef<HTMLLabelElement>(null),
    shared = { name, required, defaultValue: initial, autocomplete: "off" };
  useEffect(() => {
    if (takesFocus) outer.current?.control?.focus();
  }, []);
  const sendAtCtrlEnter = (event: KeyboardEvent) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) outer.current?.form?.requestSubmit();
  };
  return (
    <label class="field" ref={outer}>
      <span>{label}</span>
      {kind === "lines" ? (
        <textarea rows={3} onKeyDown={sendAtCtrlEnter} {...shared} />
      ) : kind === "number" ? (
        <input type="number" min="0" step="any" {...shared} />
      ) : kind === "password" ? (
        <input type="password" {...shared} />
      ) : (
        <input {...shared} />
      )}
      {hint && <small>{hint}</small>}
    </label>
  );
}

interface ChoiceProps {
  label: string;
  /** Labels, by value. */
  options: Record<string, string>;
  name?: string;
  initial?: string;
  onChange?: (value: string) => void;
}

export function Choice({ label, options, name, initial, onChange }: ChoiceProps) {
  const [value, setValue] = useState(initial ?? Object.keys(options)[0]);
  useEffect(() => {
    if (initial !== undefined) setValue(initial);
  }, [initial]);
  const change = (chosen: string) => {
    setValue(chosen);
    onChange?.(chosen);
  };
  return (
    <label class="field">
      <span>{label}</span>
      <select
        name={name}
        value={value}
        onChange={(event) => {
          change(event.currentTarget.value);
        }}
      >
        {Object.entries(options).map(([key, text]) => (
          <option key={key} value={key}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

interface FilterProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
  /** At each key, rather than at Enter. */
  isEager?: boolean;
  suggestions?: string[];
  placeholder?: string;
}

export function Filter({ label, value, onChange, isEager, suggestions, placeholder }: FilterProps) {
  const id = useId(),
    input = useRef<HTMLInputElement>(null);
  // `value` lags behind fast typing, so it must not be written back while the field has the keyboard.
  useEffect(() => {
    if (input.current && input.current !== document.activeElement) input.current.value = value;
  }, [value]);
  const type = (text: string) => {
    if (isEager || !text || suggestions?.includes(text)) onChange(text);
  };
  return (
    <label class="field">
      <span>{label}</span>
      <input
        type="search"
        list={suggestions && id}
        ref={input}
        placeholder={placeholder}
        onInput={(event) => {
          type(event.currentTarget.value);
        }}
        onChange={(event) => {
          if (!isEager) onChange(event.currentTarget.value.trim());
        }}
      />
      {suggestions && (
        <datalist id={id}>
          {suggestions.map((each) => (
            <option key={each} value={each} />
          ))}
        </datalist>
      )}
    </label>
  );
}
