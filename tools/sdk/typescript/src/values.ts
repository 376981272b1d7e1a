// Between plain values and the schema's messages. No I/O.
import { create, ScalarType } from "@bufbuild/protobuf";
import type { DescEnum, DescField, DescMessage, Message } from "@bufbuild/protobuf";
import { reflect } from "@bufbuild/protobuf/reflect";
import type { ReflectMessage } from "@bufbuild/protobuf/reflect";
import { DurationSchema, timestampDate, timestampFromDate } from "@bufbuild/protobuf/wkt";
import type { Duration, Timestamp } from "@bufbuild/protobuf/wkt";

/** A message as you give it: every field may be left out, and bytes may be text, which is sent as UTF-8. */
export type Input<T> = T extends Uint8Array
  ? Uint8Array | string
  : T extends Date | string | number | boolean
    ? T
    : T extends (infer Item)[]
      ? readonly Input<Item>[]
      : { [Key in keyof T]?: Input<T[Key]> | undefined };

export type Many<T> = Iterable<T> | AsyncIterable<T>;

export interface CallOptions {
  signal?: AbortSignal | undefined;
  /** Repeating a call with the same key does not repeat its effect. By default each call has one of its own. */
  idempotencyKey?: string | undefined;
}

/** @internal */
export type Plain = Record<string, unknown>;

const WIDE = [ScalarType.INT64, ScalarType.UINT64];
const keyOf = (field: DescField): string => field.localName + (field.message?.name === "Duration" ? "Ms" : "");

function refuse(field: DescField, wanted: string): never {
  throw new TypeError(`${keyOf(field)} must be ${wanted}`);
}

function packWord(field: DescField, words: DescEnum, word: unknown): number {
  const choices = words.values.map((value) => value.localName.toLowerCase());
  return (
    words.values[choices.indexOf(word as string)]?.number ?? refuse(field, `one of ${choices.slice(1).join(", ")}`)
  );
}

function packMessage(field: DescField, type: DescMessage, value: unknown): ReflectMessage {
  if (type.name === "Timestamp")
    return reflect(type, value instanceof Date ? timestampFromDate(value) : refuse(field, "a Date"));
  if (type.name !== "Duration")
    return reflect(type, typeof value === "object" ? pack(type, value as Plain) : refuse(field, "an object"));
  // The cluster counts whole milliseconds, and takes 0 as none: so round up.
  const ms = Number.isFinite(value) && Number(value) >= 0 ? Math.ceil(Number(value)) : refuse(field, "0 or more");
  return reflect(type, create(DurationSchema, { seconds: BigInt(Math.floor(ms / 1000)), nanos: (ms % 1000) * 1e6 }));
}

function packItem(field: DescField, value: unknown): unknown {
  if (field.enum) return packWord(field, field.enum, value);
  if (field.message) return packMessage(field, field.message, value);
  if (field.scalar === ScalarType.BYTES && typeof value === "string") return new TextEncoder().encode(value);
  if (!WIDE.includes(field.scalar)) return value;
  return Number.isInteger(value) ? BigInt(value as number) : refuse(field, "a whole number");
}

function setField(message: ReflectMessage, field: DescField, value: unknown): void {
  if (field.fieldKind === "list") {
    for (const item of Array.isArray(value) ? value : refuse(field, "an array"))
      message.get(field).add(packItem(field, item));
  } else if (field.fieldKind === "map") {
    for (const [key, item] of Object.entries(value as Plain)) if (item !== undefined) message.get(field).set(key, item);
  } else {
    message.set(field, packItem(field, value));
  }
}

/** @internal A field that the schema lacks is an error, so that a typing mistake does not pass. */
export function pack(type: DescMessage, plain: Plain): Message {
  const message = reflect(type);
  for (const [key, value] of Object.entries(plain)) {
    const field = type.fields.find((each) => keyOf(each) === key);
    if (value === undefined) continue;
    if (!field) throw new TypeError(`${type.name} has no ${key}; it has ${type.fields.map(keyOf).join(", ")}`);
    try {
      setField(message, field, value);
    } catch (error) {
      throw error instanceof TypeError ? error : new TypeError(`${key}: ${(error as Error).message}`);
    }
  }
  return message.message;
}

function unpackItem(field: DescField, value: unknown): unknown {
  if (field.enum) return field.enum.value[value as number]?.localName.toLowerCase() ?? "unspecified";
  if (!field.message) return typeof value === "bigint" ? Number(value) : value;
  const { message } = value as ReflectMessage;
  if (field.message.name === "Timestamp") return timestampDate(message as Timestamp);
  if (field.message.name !== "Duration") return unpack(field.message, message);
  return Number((message as Duration).seconds) * 1000 + (message as Duration).nanos / 1e6;
}

/** @internal */
export function unpack(type: DescMessage, packed: Message): Plain {
  const message = reflect(type, packed, false),
    plain: Plain = {};
  for (const field of type.fields) {
    if (field.fieldKind === "list")
      plain[keyOf(field)] = [...message.get(field)].map((each) => unpackItem(field, each));
    else if (field.fieldKind === "map")
      plain[keyOf(field)] = Object.fromEntries(message.get(field) as Iterable<[string, string]>);
    else if (message.isSet(field) || !(field.oneof ?? field.message))
      plain[keyOf(field)] = unpackItem(field, message.get(field));
  }
  return plain;
}
