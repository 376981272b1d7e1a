import { options, render } from "preact";
import type { ComponentChildren } from "preact";
import { App } from "./app.js";
import { visible } from "./format.js";
import { startRouter } from "./router.js";
import { applyTheme } from "./ui/theme.js";

function shown(children: ComponentChildren): ComponentChildren {
  return typeof children === "string" ? visible(children) : Array.isArray(children) ? children.map(shown) : children;
}

// All text passes here on its way to the page, so that no view can forget to show its control characters.
const next = options.vnode?.bind(options);
options.vnode = (vnode) => {
  if (vnode.props.children) vnode.props.children = shown(vnode.props.children);
  next?.(vnode);
};

applyTheme();
startRouter();
render(<App />, document.getElementById("root") ?? document.body);
