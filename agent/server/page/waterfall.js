// The latest turn's time to first audible word, its stalls, and the waits that add up to it.

import { byId, element, ms, setText, swatch } from "./dom.js";

export function showWaterfall({ ttfaw_ms, stall_ms, waits, estimated }) {
  if (ttfaw_ms === null) return;
  const figure = element("em", "", `${estimated ? "about " : ""}${ms(ttfaw_ms)} ms`);
  byId("headline").replaceChildren("First audible word after ", figure);
  byId("ttfaw").replaceChildren(ms(ttfaw_ms), element("small", "", estimated ? " ms, estimated" : " ms"));
  byId("stall").replaceChildren(ms(stall_ms), element("small", "", " ms"));
  byId("stall").classList.toggle("bad", stall_ms > 0);
  setText(
    byId("method"),
    estimated
      ? "Estimated by the server: no report of this turn's first sound reached it."
      : `Measured here, from ${"endpoint" in waits ? "your last word" : "Send"} to your speaker.`,
  );

  let elapsed = 0;
  const bars = [];
  const rows = Object.entries(waits).map(([name, length]) => {
    const bar = swatch(name);
    bar.style.left = `${(100 * elapsed) / ttfaw_ms}%`;
    bar.style.width = `${(100 * Math.max(0, length)) / ttfaw_ms}%`;
    elapsed += length;
    bars.push(bar);
    return row("", [swatch(name, "key"), name], [bar], length);
  });
  const copies = bars.map((bar) => bar.cloneNode());
  byId("waterfall").tBodies[0].replaceChildren(...rows, row("total", ["first word"], copies, ttfaw_ms));
  byId("waterfall").hidden = false;
}

function row(className, label, bars, length) {
  const name = element("th", "", ...label);
  name.scope = "row";
  const plot = element("td", "", element("div", "track", ...bars));
  plot.setAttribute("aria-hidden", "true");
  return element("tr", className, name, plot, element("td", "", ms(length)));
}
