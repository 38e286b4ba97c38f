import type { Api, RouteTable } from "../contract.ts";
import { agentRoutes, routerRoutes } from "../generated/routes.ts";
import type { AgentApi, RouterApi } from "../generated/types.ts";
import type { AdminRoute } from "./guard.ts";

/** Makes the route of one operation. Its method, path, need for a token and type of answer come from the contract. */
export type RouteMaker<Operations extends Api> = <Name extends keyof Operations>(
  name: Name,
  answer: (
    ...given: Parameters<AdminRoute["answer"]>
  ) => Operations[Name]["answer"] | Promise<Operations[Name]["answer"]>,
  options?: Pick<AdminRoute, "bodyBytesMax">,
) => AdminRoute;

function routeMaker<Operations extends Api>(routes: RouteTable<Operations>): RouteMaker<Operations> {
  return (name, answer, options) => {
    const { method, path, access } = routes[name];
    const isOpen = access === "view" || access === "protocol";
    return { method, path: path as AdminRoute["path"], isOpen, answer, ...options };
  };
}

export const routerRoute: RouteMaker<RouterApi> = routeMaker<RouterApi>(routerRoutes);
export const agentRoute: RouteMaker<AgentApi> = routeMaker<AgentApi>(agentRoutes);
