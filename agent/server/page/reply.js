// One reply at the listener's end: plays it, moves its caption, and tells the server what has been heard.

import { decode } from "./pcm.js";

const REPORT_EVERY_MS = 100;

export class Reply {
  /** When the user finished, on performance.now()'s clock. */
  origin = null;
  itemId = null;
  /** The server's account of the turn so far. */
  turn = null;
  playing = true;
  paused = false;

  #speaker;
  #send;
  #onChange;
  #onTurn;
  #position = { readMs: 0, stalledMs: 0, silentAt: 0, onset: null };
  #timing = null;
  #reportedAt = 0;

  constructor(id, { speaker, caption, send, onChange, onTurn }) {
    this.id = id;
    this.caption = caption;
    this.#speaker = speaker;
    this.#send = send;
    this.#onChange = onChange;
    this.#onTurn = onTurn;
    speaker.begin(id, (position) => this.#moved(position));
  }

  get sounded() {
    return this.#position.onset !== null;
  }

  get audible() {
    return this.playing && !this.paused && this.sounded;
  }

  play(base64, arrivedAt) {
    if (this.playing) this.#speaker.tell(this.id, "write", decode(base64), arrivedAt);
  }

  end() {
    this.#speaker.tell(this.id, "end");
  }

  pause(paused) {
    this.paused = paused;
    this.#speaker.tell(this.id, paused ? "pause" : "resume");
  }

  /** Fades out. What the device already holds will still sound, so it counts as heard. */
  interrupt() {
    if (!this.playing) return;
    this.#speaker.tell(this.id, "clear");
    const playedMs = this.#position.readMs;
    this.#finish(playedMs);
    this.caption.cut();
    if (this.itemId) {
      const cut = { item_id: this.itemId, content_index: 0, audio_end_ms: Math.floor(playedMs) };
      this.#send("conversation.item.truncate", cut);
    }
  }

  #moved(position) {
    if (!this.playing) return;
    const began = position.onset && !this.#position.onset;
    this.#position = position;
    if (this.turn && position.stalledMs > this.turn.stall_ms + 1) {
      this.#onTurn((this.turn = { ...this.turn, stall_ms: position.stalledMs }));
    }
    if (began && this.origin !== null) {
      const { heardAt, arrivedAt, silenceMs } = position.onset;
      this.#timing = { ttfaw_ms: heardAt - this.origin, playback_ms: Math.max(0, heardAt - arrivedAt - silenceMs) };
    }
    const now = performance.now();
    const onItsWayMs = Math.max(0, position.silentAt - now);
    const playedMs = Math.max(0, position.readMs - onItsWayMs);
    this.caption.advance(playedMs);
    if (began || now - this.#reportedAt >= REPORT_EVERY_MS) this.#report(playedMs);
    if (began) this.#onChange();
    if (position.done) setTimeout(() => this.playing && this.#finish(position.readMs), onItsWayMs);
  }

  #finish(playedMs) {
    this.playing = false;
    this.caption.advance(playedMs);
    this.#report(playedMs);
    this.#onChange();
  }

  #report(playedMs) {
    this.#reportedAt = performance.now();
    const position = { played_ms: playedMs, stalled_ms: this.#position.stalledMs, done: !this.playing };
    this.#send("firstword.playback", { response_id: this.id, ...position, ...this.#timing });
  }
}
