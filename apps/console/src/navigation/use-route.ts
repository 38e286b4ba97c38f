import { useEffect, useMemo, useState } from "preact/hooks";
import { hrefOf, type Route, routeOf } from "./route.ts";

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return useMemo(() => routeOf(hash), [hash]);
}

export function navigate(route: Route): void {
  location.assign(hrefOf(route));
}

/** Moves without adding a step to Back. */
export function redirect(route: Route): void {
  location.replace(hrefOf(route));
}
