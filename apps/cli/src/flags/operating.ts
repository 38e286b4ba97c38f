import type { Command } from "commander";
import type { Finish } from "./finish.ts";

export function addOperating(_program: Command, _finish: Finish): void {}
