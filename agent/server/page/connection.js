// Keeps a session with the server open, and finds out why when it cannot.

import { Call } from "./call.js";
import { Socket } from "./socket.js";

const QUERY = "reports=1&wait=1";
const FIRST_RETRY_MS = 500;
const SLOWEST_RETRY_MS = 5000;
const PATIENCE_MS = 12_000;
const AWAY_MS = 5 * 60_000;
// In ticks of a second, which a busy or hidden page stretches. The first one without an event sends a ping.
const PING_AT = 2;
const SILENT_AT = 4;
const LOST_AT = 20;
const HEALTH = { loading: "warming", failed: "failed" };

/**
 * `onState` gets a key of STATES in wording.js, and perhaps the server's own words for it.
 * It gets "ready" once for each new session, and before that session's first event.
 */
export class Connection {
  /** Whether the session is open, but the server does not answer. */
  silent = false;
  #link = null;
  #state = "connecting";
  #lastState = null; // what the server has said that the session's end will mean
  #token = "";
  #microphone = null;
  #retryMs = FIRST_RETRY_MS;
  #timer;
  #attempts = 0;
  #quietTicks = 0;
  #usedAt = Date.now();
  #listeners;

  constructor({ webrtc, ...listeners }) {
    this.webrtc = webrtc;
    this.#listeners = listeners;
    setInterval(() => this.#tick(), 1000);
    this.#open();
  }

  send = (type, fields) => this.#link?.send(JSON.stringify({ type, ...fields }));

  /** Whether an event with this text can be sent at all. */
  fits(text) {
    return new TextEncoder().encode(JSON.stringify(text)).length + 1000 < this.#link.mostBytes;
  }

  unlock(token) {
    if (this.#state !== "locked" && this.#state !== "refused") return;
    if (!/^[ -~]+$/.test(token)) return this.#enter("refused"); // no token has such a character, and no header may
    this.#token = token;
    this.restart();
  }

  /** Ends any session, and opens another. */
  restart() {
    this.#drop();
    this.#enter("connecting");
    this.#open();
  }

  setMicrophone(track) {
    this.#microphone = track;
    this.#link?.setMicrophone(track);
  }

  /** The user is here. A forgotten tab does not take a place again until then. */
  touch() {
    this.#usedAt = Date.now();
    this.#link?.wake?.();
    if (this.#state === "idle") this.restart();
  }

  #open() {
    const link = new (this.webrtc ? Call : Socket)({
      query: QUERY,
      token: this.#token,
      onMessage: ({ data, timeStamp }) => link === this.#link && this.#receive(JSON.parse(data), timeStamp),
      onClose: (problem) => link === this.#link && this.#closed(problem),
    });
    this.#link = link;
    link.setMicrophone(this.#microphone);
    this.#timer = setTimeout(() => this.#closed(), PATIENCE_MS);
  }

  #receive(event, at) {
    this.#quietTicks = 0;
    this.#setSilent(false);
    if (event.type === "session.created") {
      clearTimeout(this.#timer);
      this.#retryMs = FIRST_RETRY_MS;
      this.#enter("ready");
    }
    if (event.type === "firstword.hang_up") this.#lastState = "ended";
    if (event.error?.code === "session_expired") this.#lastState = "idle";
    if (this.#state === "ready") this.#listeners.onEvent(event, at);
  }

  /** A browser shows neither a WebSocket's pings nor their absence. */
  #tick() {
    if (this.#state !== "ready") return;
    if (++this.#quietTicks === PING_AT) this.send("firstword.ping");
    if (this.#quietTicks >= LOST_AT || (this.#lastState && this.#quietTicks >= PING_AT)) this.#closed();
    else this.#setSilent(this.#quietTicks >= SILENT_AT);
  }

  #setSilent(silent) {
    if (this.silent === silent) return;
    this.silent = silent;
    this.#listeners.onChange();
  }

  #drop() {
    clearTimeout(this.#timer);
    this.#link?.close();
    this.#link = this.#lastState = null;
    this.silent = false;
    return ++this.#attempts;
  }

  async #closed(problem) {
    const lastState = this.#lastState;
    const attempt = this.#drop();
    if (lastState || problem) return this.#enter(lastState ?? "unavailable", problem);
    if (Date.now() - this.#usedAt > AWAY_MS && this.#state !== "warming") return this.#enter("idle");
    const state = this.#state === "ready" ? "disconnected" : await this.#cause().catch(() => "disconnected");
    if (attempt !== this.#attempts) return; // the user has started over meanwhile
    this.#enter(state);
    if (state === "locked" || state === "refused") return;
    this.#timer = setTimeout(() => this.#open(), this.#retryMs * (0.75 + Math.random() / 2)); // not all tabs at once
    this.#retryMs = Math.min(2 * this.#retryMs, state === "warming" ? 1000 : SLOWEST_RETRY_MS);
  }

  /** A browser hides why a handshake failed, so ask again over HTTP. */
  async #cause() {
    const options = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
    const headers = this.#token ? { Authorization: `Bearer ${this.#token}` } : {};
    const { status: access } = await fetch("v1/realtime", { ...options, headers });
    if (access === 401) return this.#token ? "refused" : "locked";
    const { status, sessions, max_sessions } = await (await fetch("healthz", options)).json();
    if (status !== "ok") return HEALTH[status] ?? "disconnected";
    if (sessions >= max_sessions) return "full";
    return this.#state === "warming" ? "connecting" : "disconnected";
  }

  #enter(state, problem) {
    this.#state = state;
    this.#listeners.onState(state, problem);
  }
}
