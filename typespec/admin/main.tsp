import "./route-decorators.js";
import "./shared.tsp";
import "./reasons.tsp";
import "./dead-letters.tsp";
import "./history.tsp";
import "./router.tsp";
import "./agent.tsp";
import "./replay.tsp";
import "./forecast.tsp";
import "./console-views.tsp";
import "./console.tsp";

namespace Admin;
