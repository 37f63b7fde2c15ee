// One reply over WebRTC. The server plays it and knows what was heard, so this only moves its caption by the clock.

const EVERY_MS = 50;

export class TrackReply {
  itemId = null;
  playing = true;
  paused = false;
  sounded = false;

  #playedMs = 0;
  #timer;

  constructor(id, { caption }) {
    this.id = id;
    this.caption = caption;
  }

  get audible() {
    return this.playing && !this.paused && this.sounded;
  }

  start() {
    let before = performance.now();
    this.sounded = true;
    if (!this.playing) return;
    this.#timer = setInterval(() => {
      const now = performance.now();
      if (!this.paused) this.caption.advance((this.#playedMs += now - before));
      before = now;
    }, EVERY_MS);
  }

  end() {}

  pause(paused) {
    this.paused = paused;
  }

  interrupt() {
    if (this.playing) this.caption.cut();
    this.finish();
  }

  finish() {
    this.playing = false;
    clearInterval(this.#timer);
  }
}
