import type { Api, Environment, Route } from "sdk/generated/types.js";
import { HOUR } from "../format.js";
import { Action } from "../ui/form.js";
import { Outside } from "../ui/parts.js";

/** A private app is opened with a share link of its own, and never sees the console's token. */
export function AppLink({ to }: { to: Route | Environment }) {
  const isRoute = "port" in to;
  if (isRoute && to.everyPort) return <span>{to.url.replace("https://", "")}</span>;
  if (isRoute ? to.public : to.visibility === "public") return <Outside url={to.url} />;
  const route = isRoute
    ? to.name
      ? { route: to.name }
      : { workspace: to.workspaceId, port: to.port }
    : { route: to.route };
  const share = async (api: Api) => {
    open(
      (await api.share.create({ ...route, lifetimeMs: HOUR, note: "console" })).share.url,
      "_blank",
      "noopener,noreferrer",
    );
  };
  return <Action label={to.url.replace("https://", "")} look="outside" run={share} />;
}
