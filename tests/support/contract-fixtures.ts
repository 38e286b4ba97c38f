import { readFileSync } from "node:fs";
import * as contracts from "@drasi-agent-router/contracts";
import { Ajv2020 } from "ajv/dist/2020.js";
import type { ZodType } from "zod";

export interface MessageCase {
  why: string;
  model: string;
  message: contracts.JsonValue;
  fault?: { path: string; rule: string; beyondSchema?: true };
}

interface NameCases {
  topics: {
    why: string;
    routerId: string;
    subscriber: contracts.Subscriber;
    inbox: string;
    agentDeadLetters: string;
    routerDeadLetters: string;
  }[];
  eventIds: {
    why: string;
    queryId: string;
    sequence: number | bigint;
    op: contracts.Operation;
    position: number;
    eventId: string;
  }[];
}

function read(name: string): unknown {
  return contracts.decodeJson(readFileSync(new URL(`../../fixtures/${name}.json`, import.meta.url), "utf8"));
}

export const messageCases = ["control", "deliveries"].flatMap((name) => read(name) as MessageCase[]);
export const nameCases = read("names") as NameCases;

export function modelNamed(name: string): ZodType {
  return (contracts as unknown as Record<string, ZodType>)[name]!;
}

/** Why `parse` refuses a JSON text, or `undefined` if it does not. */
export function faultOf(model: string, text: string) {
  try {
    contracts.parse(modelNamed(model), contracts.decodeJson(text));
    return undefined;
  } catch (error) {
    if (error instanceof contracts.ContractError) return error;
    throw error;
  }
}

const ajv = new Ajv2020({ strictTypes: false, schemas: Object.values(contracts.schemas) });

export function schemaAccepts(model: string, text: string): boolean {
  return ajv.validate(`${model}.json`, JSON.parse(text));
}
