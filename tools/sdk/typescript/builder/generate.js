// Writes src/generated/: the schema, its messages as plain types, and what the method table says of each method.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { createFileRegistry, fromBinary, ScalarType, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";

const root = fileURLToPath(new URL("../../../../", import.meta.url));
const out = fileURLToPath(new URL("../src/generated/", import.meta.url));
const read = (path) => readFileSync(root + path, "utf8");
// Their numbers in descriptor.proto.
const MESSAGES = 4,
  ENUMS = 5,
  SERVICES = 6,
  MEMBERS = 2;
// These names are the SDK's own classes, or the language's.
const RENAMED = {
  Workspace: "WorkspaceInfo",
  Process: "ProcessInfo",
  File: "FilePart",
  Event: "ClusterEvent",
  Node: "ClusterNode",
  Comment: "TaskComment",
};
const NEVER_ABSENT = new Set([
  "time",
  "create_time",
  "modify_time",
  "resources",
  "quota",
  "config",
  "spec",
  "task",
  "budget",
  "spend",
  "change",
  "measured_tokens",
  "reported_tokens",
]);
const SOMETIMES_ABSENT = new Set([
  "Storage.time",
  "TaskBudget.time",
  "App.resources",
  "File.modify_time",
  "TenantServiceCreateResponse.token",
  "ProcessServiceWaitResponse.process",
]);

rmSync(out, { recursive: true, force: true });
mkdirSync(out, { recursive: true });
const sources = readdirSync(`${root}proto/bothy/v1`)
  .sort()
  .map((name) => `bothy/v1/${name}`);
execFileSync("protoc", [`-I${root}proto`, "--include_imports", "--include_source_info", `-o${out}set`, ...sources]);
const set = fromBinary(FileDescriptorSetSchema, readFileSync(`${out}set`));
rmSync(`${out}set`);
const comments = new Map(
  set.file.flatMap((file) =>
    (file.sourceCodeInfo?.location ?? []).map((place) => [[file.name, ...place.path].join(), place.leadingComments]),
  ),
);
for (const file of set.file) file.sourceCodeInfo = undefined;
const files = [...createFileRegistry(set).files].filter((file) => file.proto.package === "bothy.v1");

function doc(indent, ...path) {
  const text = comments.get(path.join())?.trim().replace(/\s+/g, " ").replaceAll("*/", "*\\/");
  return text ? `${indent}/** ${text} */\n` : "";
}

const nameOf = (message) => RENAMED[message.name] ?? message.name;
const lowerFirst = (name) => name[0].toLowerCase() + name.slice(1);

function itemType(field) {
  if (field.enum) return field.enum.name;
  if (field.message) return { Duration: "number", Timestamp: "Date" }[field.message.name] ?? nameOf(field.message);
  return (
    { [ScalarType.STRING]: "string", [ScalarType.BYTES]: "Uint8Array", [ScalarType.BOOL]: "boolean" }[field.scalar] ??
    "number"
  );
}

function mayBeAbsent(field) {
  if (field.oneof || SOMETIMES_ABSENT.has(`${field.parent.name}.${field.name}`)) return true;
  const isAnswer =
    field.parent.name.endsWith("Response") &&
    field.parent.file.services.some((service) =>
      service.methods.some((method) => method.output === field.parent && !method.proto.serverStreaming),
    );
  return (
    field.fieldKind === "message" && !NEVER_ABSENT.has(field.name) && !(isAnswer && field === field.parent.fields[0])
  );
}

function writeMessage(message, ...path) {
  const fields = message.fields.map((field, at) => {
    const item = itemType(field),
      name = field.localName + (field.message?.name === "Duration" ? "Ms" : "");
    const type = { list: `${item}[]`, map: `Record<string, ${item}>` }[field.fieldKind] ?? item;
    return `${doc("  ", ...path, MEMBERS, at)}  ${name}${mayBeAbsent(field) ? "?" : ""}: ${type};\n`;
  });
  return `${doc("", ...path)}export interface ${nameOf(message)} {\n${fields.join("")}}\n`;
}

function writeEnum(described, ...path) {
  const words = described.values.map((value) => `"${value.localName.toLowerCase()}"`);
  return `${doc("", ...path)}export type ${described.name} = ${words.join(" | ")};\n`;
}

function writeMethod(method) {
  const request = `Omit<Input<${method.input.name}>, Given>`,
    response = method.output.name;
  const isPaged = method.output.fields.some((field) => field.name === "next_page_token");
  const takes = method.proto.clientStreaming ? `requests: Many<${request}>` : `request?: ${request}`;
  const gives = isPaged
    ? `AsyncGenerator<${itemType(method.output.fields[0])}, void>`
    : method.proto.serverStreaming
      ? `AsyncGenerator<${response}, void>`
      : `Promise<${response}>`;
  return `  ${method.localName}: (${takes}, options?: CallOptions) => ${gives};\n`;
}

function writeService(service, ...path) {
  const methods = service.methods.map((method, at) => doc("  ", ...path, MEMBERS, at) + writeMethod(method));
  return `${doc("", ...path)}export interface ${service.name}<Given extends string = never> {\n${methods.join("")}}\n`;
}

const reasons = [...read("common/base/err.h").matchAll(/^ +X\((\w+), \w+\)/gm)].map((found) => `"${found[1]}"`);
writeFileSync(
  `${out}types.ts`,
  [
    'import type { CallOptions, Input, Many } from "../values.js";\n',
    ...files.flatMap((file) => [
      ...file.enums.map((each, at) => writeEnum(each, file.proto.name, ENUMS, at)),
      ...file.messages.map((each, at) => writeMessage(each, file.proto.name, MESSAGES, at)),
      ...file.services.map((each, at) => writeService(each, file.proto.name, SERVICES, at)),
    ]),
    `export interface Api {\n${files
      .flatMap((file) => file.services)
      .map((service) => `  ${lowerFirst(service.name).replace(/Service$/, "")}: ${service.name};\n`)
      .join("")}}\n`,
    `export type KnownReason = ${reasons.join(" | ")};\n`,
  ].join("\n"),
);

const rows = [
  ...read("proto/wire/method.h")
    .split("#define INTERNAL_METHODS")[0]
    .matchAll(/^ +X\((.*)\)/gm),
].map((found) => found[1].split(",").map((cell) => cell.trim().replaceAll('"', "")));
const named = (keep) => JSON.stringify(rows.filter(keep).map(([, service, rpc]) => `${service}.${lowerFirst(rpc)}`));
writeFileSync(
  `${out}schema.ts`,
  `export const VERSION = "${/project\(bothy VERSION (\S+)/.exec(read("CMakeLists.txt"))[1]}";
export const CHANGES = new Set(${named((row) => row[8] === "CHANGES")});
export const FOR_OPERATOR = new Set(${named((row) => ["OPERATE", "ACCOUNTING"].includes(row[4]))});
export const DESCRIPTORS: string = "${Buffer.from(toBinary(FileDescriptorSetSchema, set)).toString("base64")}";
`,
);
