import { expect, test } from "vitest";
import { readGatewaySettings } from "./environment.ts";

const token = "0123456789abcdef";
const jwt = { MCP_AUTH_ISSUER: "i", MCP_AUTH_AUDIENCE: "https://a.test", MCP_AUTH_JWKS_URL: "https://i.test/keys" };

test("the defaults are loopback, port 3000 and no auth", () => {
  expect(readGatewaySettings({ MCP_AUTH_SERVICE_HOST: "a service's" })).toMatchObject({
    host: "127.0.0.1",
    port: 3000,
    auth: undefined,
    tls: undefined,
    twins: "sse",
  });
});

test("values are read as users write them", () => {
  const environment = { port: "81\r\n", MCP_TWINS: "Always", MCP_SESSIONS_MAX: " 5", MCP_ALLOWED_HOSTS: "a.test, *" };
  expect(readGatewaySettings(environment)).toMatchObject({
    port: 81,
    twins: "always",
    sessionsMax: 5,
    allowedHosts: ["a.test", "*"],
  });
  expect(readGatewaySettings({ MCP_AUTH_TOKEN: `${token}\n` }).auth).toEqual({ tokens: { token } });
  expect(readGatewaySettings({ MCP_AUTH_TOKENS: `a:${token},\nb:${token}:=` }).auth).toEqual({
    tokens: { a: token, b: `${token}:=` },
  });
  expect(readGatewaySettings(jwt).auth).toMatchObject({ jwt: { issuer: "i", audience: "https://a.test" } });
  expect(readGatewaySettings({ ...jwt, MCP_AUTH_SCOPES: "a:b, c" }).auth).toMatchObject({
    jwt: { scopes: ["a:b", "c"] },
  });
});

test.each([
  [{ port: "65536" }, "port must"],
  [{ MCP_HEARTBEAT_MS: "15s" }, "MCP_HEARTBEAT_MS"],
  [{ MCP_SESSIONS_MAX: "0" }, "MCP_SESSIONS_MAX"],
  [{ MCP_TWINS: "yes" }, "MCP_TWINS"],
  [{ MCP_ALLOWED_HOSTS: "https://a.test" }, "MCP_ALLOWED_HOSTS"],
  [{ MCP_ALLOWED_ORIGINS: "a.test" }, "MCP_ALLOWED_ORIGINS"],
  [{ MCP_TLS_KEY_FILE: "key.pem" }, "MCP_TLS_CERT_FILE"],
  [{ mcp_tls_cert_file: "cert.pem" }, "spelled exactly"],
  [{ MCP_AUTH_TOKEN: "" }, "MCP_AUTH_TOKEN is empty"],
  [{ mcp_auth_token: token }, "mcp_auth_token is not one of"],
  [{ MCP_AUTH_TOKEN: token.slice(1) }, "16 or more"],
  [{ MCP_AUTH_TOKENS: token }, "name:token"],
  [{ MCP_AUTH_TOKENS: `a:${token},b:${token}` }, "unique"],
  [{ ...jwt, MCP_AUTH_TOKEN: token }, "one kind"],
  [{ ...jwt, MCP_AUTH_AUDIENCE: undefined }, "MCP_AUTH_AUDIENCE"],
  [{ ...jwt, MCP_AUTH_AUDIENCE: "api" }, "MCP_AUTH_RESOURCE_URL"],
  [{ ...jwt, MCP_AUTH_SCOPES: '"hr"' }, "MCP_AUTH_SCOPES"],
  [{ ...jwt, MCP_AUTH_JWKS_URL: "http://i.test/keys" }, "https"],
])("%j stops the start", (environment, words) => {
  expect(() => readGatewaySettings(environment)).toThrow(words);
});
