/** Spans of history to choose from, by their length in milliseconds. */
export const spans: Readonly<Record<string, string>> = {
  900000: "Last 15 minutes",
  3600000: "Last hour",
  86400000: "Last day",
  604800000: "Last 7 days",
  2592000000: "Last 30 days",
};
