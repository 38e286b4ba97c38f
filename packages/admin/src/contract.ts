import type { ZodType } from "zod";
import type { Access } from "./generated/types.ts";

/** The shape of `RouterApi`, `AgentApi` and `ConsoleApi`. */
export type Api = Record<string, { request: object; answer: unknown }>;

export interface RouteSpec {
  readonly method: "GET" | "POST";
  readonly path: string;
  readonly access: Access;
}

export type RouteTable<Operations extends Api> = { readonly [Name in keyof Operations]: RouteSpec };

export type SchemaTable<Operations extends Api> = { readonly [Name in keyof Operations]: ZodType };
