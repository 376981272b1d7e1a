// The schema's methods. The console uses this, values.ts and errors.ts too, so they take nothing from Node.
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { base64Decode } from "@bufbuild/protobuf/wire";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { DESCRIPTORS } from "./generated/schema.js";

const schema = createFileRegistry(fromBinary(FileDescriptorSetSchema, base64Decode(DESCRIPTORS)));
/** @internal By names such as "workspace.get". */
export const METHODS = new Map(
  [...schema]
    .flatMap((each) => (each.kind === "service" ? each.methods : []))
    .map((method) => [`${method.parent.name.replace(/Service$/, "").toLowerCase()}.${method.localName}`, method]),
);
