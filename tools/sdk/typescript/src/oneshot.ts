// A command in a fresh container, which goes with the command or with the connection.
import type { Conduct } from "./command.js";
import { BothyError } from "./errors.js";
import { contentParts, treeParts } from "./tree.js";

export interface Transfers {
  /** Each path's content, or a local file or tree. The command cannot change them, unless `writableInputs` is set. */
  inputs?: Record<string, string | Uint8Array | { localPath: string }> | undefined;
}

const OUTPUT_BYTES_MAX = 1 << 30;

/** @internal */
export function oneShot(request: object, inputs: Transfers["inputs"] = {}): Conduct {
  const outputs = new Map<string, Uint8Array[]>(),
    missingOutputs: string[] = [];
  let open: Uint8Array[] | undefined,
    heldBytes = 0;

  async function* early(): AsyncGenerator<object> {
    for (const [path, what] of Object.entries(inputs)) {
      const isContent = typeof what === "string" || what instanceof Uint8Array;
      for await (const part of isContent ? contentParts({ path }, what) : treeParts(what.localPath, path))
        yield { inputs: [part], moreInputs: true };
    }
    yield {};
  }
  const moreInputs = Object.keys(inputs).length > 0;
  return {
    resumes: false,
    dial: () => ["sandbox.exec", { ...request, moreInputs }, moreInputs ? early() : []],
    take({ output, missingOutput }) {
      if (missingOutput !== undefined) missingOutputs.push(missingOutput);
      if (!output) return;
      if ((heldBytes += output.content.length) > OUTPUT_BYTES_MAX)
        throw new BothyError("TOO_BIG", "the outputs are over 1 GiB; use a volume", "resource_exhausted");
      const twin = output.type === "hard_link" ? outputs.get(output.linkTarget) : undefined;
      if (twin) outputs.set(output.path, twin);
      else if (!open && ["regular", "unspecified"].includes(output.type)) outputs.set(output.path, (open = []));
      open?.push(output.content);
      if (!output.more) open = undefined;
    },
    extras: () => ({
      missingOutputs,
      outputs: new Map([...outputs].map(([path, parts]) => [path, Buffer.concat(parts)])),
    }),
  };
}
