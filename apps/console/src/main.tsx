import { QueryClientProvider } from "@tanstack/preact-query";
import { render } from "preact";
import { answers } from "./api/client.ts";
import { App } from "./app.tsx";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/controls.css";
import "./styles/components.css";
import "./styles/screens.css";

render(
  <QueryClientProvider client={answers}>
    <App />
  </QueryClientProvider>,
  document.getElementById("app") as HTMLElement,
);
