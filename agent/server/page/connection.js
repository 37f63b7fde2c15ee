// Keeps a socket to the server open, and finds out why when it cannot.

const FIRST_RETRY_MS = 500;
const SLOWEST_RETRY_MS = 5000;
const PATIENCE_MS = 10_000;
const AWAY_MS = 5 * 60_000;
const HEALTH = { loading: "warming", failed: "failed" };

/**
 * `onState` gets "connecting", "ready", "warming", "full", "failed", "locked", "refused", "disconnected" or "idle".
 * It gets "ready" once for each new session, and before that session's first event.
 */
export class Connection {
  #socket = null;
  #state = "connecting";
  #token = "";
  #retryMs = FIRST_RETRY_MS;
  #usedAt = Date.now();
  #onState;
  #onEvent;

  constructor({ onState, onEvent }) {
    this.#onState = onState;
    this.#onEvent = onEvent;
    this.#open();
  }

  send = (type, fields) => {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ type, ...fields }));
  };

  unlock(token) {
    if (this.#state !== "locked" && this.#state !== "refused") return;
    this.#token = token;
    this.#enter("connecting");
    this.#open();
  }

  /** The user is here. A forgotten tab does not take a place again until then. */
  touch() {
    this.#usedAt = Date.now();
    if (this.#state !== "idle") return;
    this.#enter("connecting");
    this.#open();
  }

  #open() {
    const url = new URL("v1/realtime?reports=1", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    let socket;
    try {
      socket = new WebSocket(url, ["realtime", ...(this.#token ? [`openai-insecure-api-key.${this.#token}`] : [])]);
    } catch {
      return this.#enter("refused"); // the token has a character that a subprotocol may not
    }
    this.#socket = socket;
    const overdue = setTimeout(() => socket.close(), PATIENCE_MS);
    socket.onmessage = ({ data, timeStamp }) => {
      const event = JSON.parse(data);
      if (event.type === "session.created") {
        clearTimeout(overdue);
        this.#retryMs = FIRST_RETRY_MS;
        this.#enter("ready");
      }
      if (this.#state === "ready") this.#onEvent(event, timeStamp);
    };
    socket.onclose = () => {
      clearTimeout(overdue);
      this.#closed();
    };
  }

  async #closed() {
    if (Date.now() - this.#usedAt > AWAY_MS && this.#state !== "warming") return this.#enter("idle");
    this.#enter(this.#state === "ready" ? "disconnected" : await this.#cause().catch(() => "disconnected"));
    if (this.#state === "locked" || this.#state === "refused") return;
    setTimeout(() => this.#open(), this.#retryMs * (0.75 + Math.random() / 2)); // not all tabs at once
    this.#retryMs = Math.min(2 * this.#retryMs, this.#state === "warming" ? 1000 : SLOWEST_RETRY_MS);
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

  #enter(state) {
    this.#state = state;
    this.#onState(state);
  }
}
