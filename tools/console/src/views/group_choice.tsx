import { useState } from "preact/hooks";
import { useParameter } from "../router.js";
import { Choice, Filter } from "../ui/form.js";

const LABEL = "label:";

/** Sets the parameter `by` to one of the options, or to a label's key. */
export function GroupChoice({ options }: { options: Record<string, string> }) {
  const [by, setBy] = useParameter("by"),
    [wantsLabel, setWantsLabel] = useState(false),
    isLabel = wantsLabel || by.startsWith(LABEL);
  const choose = (value: string) => {
    setWantsLabel(value === LABEL);
    if (value !== LABEL) setBy(value);
  };
  const name = (key: string) => {
    setWantsLabel(true);
    setBy(key && LABEL + key);
  };
  return (
    <>
      <Choice
        label="Group by"
        options={{ ...options, [LABEL]: "A label" }}
        initial={isLabel ? LABEL : by || Object.keys(options)[0]}
        onChange={choose}
      />
      {isLabel && (
        <Filter
          label="The label's key"
          value={by.startsWith(LABEL) ? by.slice(LABEL.length) : ""}
          onChange={name}
          placeholder="team"
        />
      )}
    </>
  );
}
