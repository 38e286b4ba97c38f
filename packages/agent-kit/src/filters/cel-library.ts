import { type CelValue, celEnv, isCelError } from "@bufbuild/cel";

const { funcs } = celEnv();

/** Gives the library's own function of this name, for one of ours that adds to it. It throws if the call fails. */
export function libraryFunction(name: string): (...args: CelValue[]) => CelValue {
  const overloads = funcs.find(name);
  return (...args) => {
    const result = overloads?.call(0, undefined, args);
    if (result === undefined) throw new TypeError(`${name} does not take these types.`);
    if (isCelError(result)) throw result;
    return result;
  };
}
