"use server";
import { hostname } from "node:os";

export async function ask() {
  return `served by ${hostname()}`;
}
