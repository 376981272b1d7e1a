"use client";
import { useEffect, useState } from "react";
import { ask } from "./actions";

export default function Page() {
  const [said, say] = useState("loading");
  useEffect(() => say("ready"), []);
  return <><h1>before</h1><button onClick={async () => say(await ask())}>{said}</button></>;
}
