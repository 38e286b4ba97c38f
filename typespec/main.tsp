import "@typespec/json-schema";
import "./names.tsp";
import "./control.tsp";
import "./delivery.tsp";

@JsonSchema.jsonSchema
namespace AgentRouter;
