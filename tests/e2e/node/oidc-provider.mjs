// An OpenID provider that we did not write. Its own page signs in any name, which becomes the address.
//
//   node oidc-provider.mjs PORT PEM REDIRECT_URI
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

const [port, pem, redirect] = process.argv.slice(2);
const provider = new Provider(`https://localhost:${port}`, {
  clients: [{ client_id: "bothy", client_secret: "a secret: & more", redirect_uris: [redirect] }],
  claims: { email: ["email", "email_verified"] },
  pkce: { required: () => true },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, email: id, email_verified: !id.startsWith("unverified") }),
  }),
});
createServer({ key: readFileSync(pem), cert: readFileSync(pem) }, provider.callback()).listen(port, "127.0.0.1");
