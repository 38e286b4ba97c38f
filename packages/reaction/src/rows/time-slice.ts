export { TimeSlice } from "@drasi-agent-router/runtime";
