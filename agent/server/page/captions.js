// The conversation as text. A reply's words darken as they are heard.

import { element, ms, setText } from "./dom.js";

const LINES_KEPT = 200;

export class Captions {
  #log;
  #placedAt = 0;
  #scheduled = false;

  constructor(log) {
    this.#log = log;
    new MutationObserver(() => this.#follow()).observe(log, { childList: true, subtree: true });
  }

  /** A place for what the user said. It goes again if that turns out to be nothing. */
  user() {
    this.#placedAt = 0; // follow again
    const words = element("span", "words");
    const line = this.#add("user", element("span", "unseen", "You: "), words);
    return { say: (text) => (text.trim() ? setText(words, text) : line.remove()) };
  }

  agent() {
    return new Caption(this.#add("agent", element("span", "unseen", "Reply: ")));
  }

  note(text, { bad = false } = {}) {
    this.#add(bad ? "note bad" : "note", text).setAttribute("role", bad ? "alert" : "status");
  }

  get empty() {
    return !this.#log.childElementCount;
  }

  /** Keeps the word that is sounding in view, unless the user has scrolled up to read. */
  #follow() {
    if (this.#scheduled) return;
    this.#scheduled = true;
    requestAnimationFrame(() => {
      this.#scheduled = false;
      const log = this.#log;
      const end = log.scrollHeight - log.clientHeight;
      if (log.scrollTop < Math.min(this.#placedAt, end) - 1) return;
      const heard = log.lastElementChild?.querySelector(".heard");
      const below = heard?.getBoundingClientRect().bottom - log.getBoundingClientRect().top;
      log.scrollTop = heard ? log.scrollTop + below - 0.6 * log.clientHeight : end;
      this.#placedAt = log.scrollTop;
    });
  }

  #add(className, ...children) {
    if (this.#log.childElementCount >= LINES_KEPT) this.#log.firstChild.remove();
    return this.#log.appendChild(element("p", className, ...children));
  }
}

class Caption {
  #line;
  #heard = element("span", "heard");
  #unheard = element("span", "unheard");
  #written = "";
  #said = "";
  #waiting = [];
  #settled = false;

  constructor(line) {
    this.#line = line;
    const text = element("span", "", this.#heard, this.#unheard);
    text.dir = "auto";
    line.append(text);
  }

  write(text) {
    this.#written += text;
    this.#show();
  }

  place(words) {
    this.#waiting.push(...words);
  }

  advance(playedMs) {
    while (this.#waiting[0]?.start_ms < playedMs) this.#said += this.#waiting.shift().text;
    this.#show();
  }

  cut() {
    this.#line.classList.add("interrupted");
  }

  /** The server's last word on what was heard, which is also what its history keeps. */
  settle(turn) {
    this.#said = turn.heard;
    this.#written = turn.reply.trimStart().startsWith(turn.heard.trimStart()) ? turn.reply : turn.heard;
    this.#show();
    this.#settled = true;
    this.#line.classList.toggle("interrupted", turn.interrupted);
    this.#line.append(element("small", "", footnote(turn)));
    if (turn.error) this.#line.append(element("small", "bad", turn.error));
  }

  #show() {
    if (this.#settled) return;
    const said = this.#said.trimStart();
    setText(this.#heard, said);
    setText(this.#unheard, this.#written.trimStart().slice(said.length).trimEnd());
  }
}

export function footnote({ ttfaw_ms, stall_ms, estimated, interrupted }) {
  const stalls = stall_ms ? `stalled ${ms(stall_ms)} ms` : "no stall";
  const parts = ttfaw_ms === null ? ["nothing heard"] : [`first word after ${ms(ttfaw_ms)} ms`, stalls];
  if (estimated && ttfaw_ms !== null) parts.push("estimated");
  if (interrupted) parts.push("interrupted");
  return parts.join(" · ");
}
