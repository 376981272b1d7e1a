// Node, unlike curl and browsers, asks the system about names beneath localhost, and many systems do not know them.
const dns = require("node:dns");

for (const resolver of [dns, dns.promises]) {
  const lookup = resolver.lookup;
  resolver.lookup = (name, ...more) => lookup(name.endsWith(".localhost") ? "127.0.0.1" : name, ...more);
}
