// The latest turn's time to first audible word, its stalls, and the waits that add up to it.

import { byId, element, ms, setText, swatch } from "./dom.js";

const AT_FIRST = ["headline", "ttfaw", "stall", "method"].map((id) => byId(id).cloneNode(true));

/** A turn that made no sound has no time, and the one before must not pass for it. */
function clear() {
  for (const part of AT_FIRST) byId(part.id).replaceChildren(...part.cloneNode(true).childNodes);
  byId("stall").classList.remove("bad");
  byId("waterfall").hidden = true;
}

export function showWaterfall({ ttfaw_ms, stall_ms, waits, estimated }, webrtc) {
  if (ttfaw_ms === null) return clear();
  const figure = element("em", "", `${estimated ? "about " : ""}${ms(ttfaw_ms)} ms`);
  byId("headline").replaceChildren("First audible word after ", figure);
  byId("ttfaw").replaceChildren(ms(ttfaw_ms), element("small", "", estimated ? " ms, estimated" : " ms"));
  byId("stall").replaceChildren(ms(stall_ms), element("small", "", " ms"));
  byId("stall").classList.toggle("bad", stall_ms > 0);
  const why = webrtc ? "it cannot see the browser's own buffers" : "no report of this turn's first sound reached it";
  setText(
    byId("method"),
    estimated
      ? `Estimated by the server: ${why}.`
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
