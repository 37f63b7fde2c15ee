// The conversation as text. A reply's words darken as they are heard.

import { element, ms, setText } from "./dom.js";

const LINES_KEPT = 200;

export class Captions {
  #log;
  #announcement;
  #placedAt = 0;
  #scheduled = false;

  constructor(log, announcement) {
    this.#log = log;
    this.#announcement = announcement;
    // Whatever shortens the log also scrolls it, and that must not be taken for the user's own scrolling.
    const changes = { childList: true, subtree: true, attributeFilter: ["class"] };
    new MutationObserver(() => this.#follow()).observe(log, changes);
    new ResizeObserver(() => this.#follow()).observe(log);
  }

  /** A place for what the user said. It goes again if that turns out to be nothing. */
  user() {
    const words = element("span", "words");
    const line = this.#add("user", label("You: "), words);
    const say = (text, { draft = false } = {}) => {
      this.#placedAt = 0; // follow again
      line.classList.toggle("draft", draft);
      if (text.trim()) setText(words, text);
      else line.remove();
    };
    return { say, takeBack: (keep) => takeBack(line, keep) };
  }

  agent() {
    return new Caption(this.#add("agent", label("Reply: ")), this.#announcement);
  }

  /** It goes before a reply that has no words yet, since they will follow what it tells of. */
  note(text, kind = "") {
    const last = this.#log.lastElementChild;
    const line = this.#add(`note ${kind}`.trim(), text);
    line.setAttribute("role", kind === "bad" ? "alert" : "status");
    if (last?.matches(".agent.empty")) last.before(line);
    return line;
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
    const line = element("p", className, ...children);
    line.dir = "auto";
    return this.#log.appendChild(line);
  }
}

class Caption {
  #line;
  #announcement;
  #heard = element("span", "heard");
  #unheard = element("span", "unheard");
  #written = "";
  #said = "";
  #waiting = [];
  #settled = false;

  constructor(line, announcement) {
    this.#line = line;
    this.#announcement = announcement;
    line.classList.add("empty");
    line.append(this.#heard, this.#unheard);
  }

  /** "answer", "text" for what the agent was told to say, or "filler" for a holding phrase or an apology. */
  set kind(kind) {
    this.#line.dataset.kind = kind;
  }

  write(text) {
    this.#written += text;
    this.#line.classList.remove("empty");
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

  takeBack(keep) {
    takeBack(this.#line, keep);
  }

  removeIfUnheard() {
    if (!this.#settled && !this.#said) this.#line.remove();
  }

  /** The server's last word on what was heard, which is also what its history keeps. */
  settle(turn, heard) {
    const line = this.#line;
    this.#said = heard;
    if (!this.#written.trimStart().startsWith(heard.trimStart())) this.#written = heard;
    this.#show();
    if (turn.interrupted && !turn.error) this.removeIfUnheard();
    this.#settled = true;
    line.classList.remove("empty");
    line.classList.toggle("interrupted", turn.interrupted);
    const notes = line.dataset.kind === "answer" ? timing(turn) : [];
    if (turn.interrupted) notes.push(line.matches(".taken-back") ? "taken back, since you went on" : "interrupted");
    if (notes.length) line.append(element("small", "", notes.join(" · ")));
    if (turn.error) line.append(element("small", "bad", turn.error));
    for (const small of line.querySelectorAll("small")) small.dir = "ltr";
    const told = [turn.error ?? heard, ...notes].join(" · ");
    if (!turn.interrupted && line.isConnected) setText(this.#announcement, told);
  }

  #show() {
    if (this.#settled) return;
    const said = this.#said.trimStart();
    setText(this.#heard, said);
    setText(this.#unheard, this.#written.trimStart().slice(said.length).trimEnd());
  }
}

/** For screen readers. Having a direction of its own, it does not decide its line's. */
function label(text) {
  return Object.assign(element("span", "unseen", text), { dir: "ltr" });
}

function takeBack(line, keep) {
  if (keep) line.classList.add("taken-back");
  else line.remove();
}

function timing({ ttfaw_ms, stall_ms, estimated }) {
  if (ttfaw_ms === null) return ["nothing heard"];
  const stalls = stall_ms ? `stalled ${ms(stall_ms)} ms` : "no stall";
  return [`first word after ${ms(ttfaw_ms)} ms`, stalls, ...(estimated ? ["estimated"] : [])];
}
