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

// A field with a default was added after a release. A client fills it in if an older server leaves it out.
namespace Admin;
