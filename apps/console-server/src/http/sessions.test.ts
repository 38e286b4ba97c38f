import { expect, test } from "vitest";
import { Sessions } from "./sessions.ts";

function open() {
  const clock = { at: 0, now: () => clock.at };
  const sessions = new Sessions({ adminToken: "admin", viewToken: "view" }, clock);
  const signIn = (token) => ({ host: "h", cookie: sessions.signIn(token, { host: "h" }).cookie.split(";")[0] });
  return { clock, signIn, roleOf: (headers) => sessions.visitorOf(headers)?.role };
}

test("a session lasts 12 hours, on the host and port that gave it", () => {
  const { clock, signIn, roleOf } = open();
  const headers = signIn("view");
  clock.at = 43_199_999;
  expect([roleOf({ ...headers, cookie: `a=b; ${headers.cookie}` }), roleOf({ ...headers, host: "h:2" })]).toEqual([
    "viewer",
    undefined,
  ]);
  clock.at++;
  expect(roleOf(headers)).toBeUndefined();
});

test("a role's 1,001st session ends its oldest, and none of the other role's", () => {
  const { signIn, roleOf } = open();
  const [admin, first] = [signIn("admin"), signIn("view")];
  for (let count = 1; count < 1_000; count++) signIn("view");
  expect(roleOf(first)).toBe("viewer");
  signIn("view");
  expect([roleOf(admin), roleOf(first)]).toEqual(["admin", undefined]);
});

test("after 20 wrong tokens in a minute nobody signs in, and sessions go on", () => {
  const { clock, signIn, roleOf } = open();
  for (let count = 0; count < 19; count++) expect(() => signIn("wrong")).toThrow("neither");
  const headers = signIn("admin");
  expect(() => signIn("")).toThrow("neither");
  expect(() => signIn("admin")).toThrow("Too many");
  expect(roleOf(headers)).toBe("admin");
  clock.at = 60_000;
  expect(roleOf(signIn("admin"))).toBe("admin");
});
