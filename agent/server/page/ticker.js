// The server's rolling percentiles over all its listeners.

import { byId, element, ms, setText, swatch } from "./dom.js";

const EVERY_MS = 2000;
const TOTALS = new Map([
  ["ttfaw", "first audible word"],
  ["stall", "stalls"],
  ["first_byte", "first byte"],
  ["last_byte", "last byte"],
]);

export async function runTicker() {
  let shown;
  for (;;) {
    if (!document.hidden) {
      const latency = await fetch("api/public/latency", { cache: "no-store", signal: AbortSignal.timeout(5000) })
        .then((response) => (response.ok ? response.json() : null))
        .catch(() => null);
      if (shown !== (shown = JSON.stringify(latency))) showLatency(latency);
    }
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  }
}

function showLatency(latency) {
  const groups = Object.entries(latency?.regions ?? {}).flatMap(([region, routes]) =>
    Object.entries(routes).flatMap(([route, figures]) => (figures.turns ? [group(region, route, figures)] : [])),
  );
  const nothing = element("p", "caption", latency ? "No turns just now." : "The server's figures are not available.");
  setText(byId("window"), latency ? `last ${latency.window_s} s · p50 / p95 / p99 in ms` : "");
  byId("ticker").replaceChildren(...(groups.length ? groups : [nothing]));
}

function group(region, route, { turns, estimated, stages }) {
  const counts = `${turns} turn${turns === 1 ? "" : "s"}${estimated ? `, ${estimated} estimated` : ""}`;
  const title = element("p", "caption", element("b", "", region), ` · ${route} · ${counts}`);
  const names = [...new Set([...TOTALS.keys(), ...Object.keys(stages)])].filter((name) => stages[name]);
  return element("div", "", title, element("dl", "", ...names.map((name) => stage(name, stages[name]))));
}

function stage(name, { p50, p95, p99 }) {
  const label = TOTALS.has(name) ? [TOTALS.get(name)] : [swatch(name, "key"), name];
  const figures = element("dd", "", ms(p50), element("small", "", ` / ${ms(p95)} / ${ms(p99)}`));
  return element("div", "", element("dt", "", ...label), figures);
}
