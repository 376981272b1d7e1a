/// <reference lib="esnext.disposable" preserve="true" />
export type { Blobs, Builds, Following, Releases } from "./builds.js";
export { Client } from "./client.js";
export type { RunOptions, Workspaces } from "./client.js";
export type { CodeResult, Showing } from "./code.js";
export { PIPE } from "./command.js";
export type { Argv, Command, Streaming, Waiting } from "./command.js";
export type { Data } from "./content.js";
export { BothyError, hasReason } from "./errors.js";
export type { Reason } from "./errors.js";
export type { FileOptions, Files } from "./files.js";
export { VERSION } from "./generated/schema.js";
export type * from "./generated/types.js";
export { CommandFailed, lines } from "./output.js";
export type { Chunk, Result, StreamName } from "./output.js";
export type { Offsets, Patience, Process } from "./process.js";
export type { Settings } from "./settings.js";
export type { CallOptions, Input, Many } from "./values.js";
export type { Options, Sandbox, Workspace } from "./workspace.js";
