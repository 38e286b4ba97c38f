export { columnsOfModelWhere, joinModelWhere } from "./model-where.ts";
export { compileWhere, type Predicate, WhereError } from "./where.ts";
