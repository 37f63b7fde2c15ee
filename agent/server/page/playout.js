// The queue between the socket and the speaker, and the record of what left it. No I/O: time is passed in.
// It follows pipeline/audio/playout.py and onset.py, so that both ends mean the same by each figure.

import { RATE, toMs } from "./pcm.js";

const FADE = 0.008 * RATE; // long enough to hide the click of a sudden stop or start
const WINDOW = 0.005 * RATE;
const AUDIBLE = 0.01; // -40 dBFS RMS
const REPORT_EVERY_S = 0.02;
const HUM = 1e-7; // Chromium lets go of the device after 30 s of zeros, and the next sound then starts late

/** One reply's audio. */
export class Playout {
  #chunks = [];
  #offset = 0;
  #written = 0;
  #energy = 0;
  #audibleFrom = null;
  #level = FADE; // the gain, in steps of the fade
  #stretch = null; // when the current unbroken audio arrived, and its first sample
  #dry = 0;
  #paused = false;
  #ended = false;
  #cleared = false;

  read = 0;
  stalled = 0;
  onset = null;
  /** When the last sample read so far has been played, on the audio context's clock. */
  silentAt = 0;

  get done() {
    return this.#ended && (this.read === this.#written || (this.#cleared && this.#held));
  }

  get #held() {
    return this.#paused && (this.#level === 0 || this.read === 0);
  }

  write(samples, arrivedAt) {
    for (let i = 0; i < samples.length && this.#audibleFrom === null; i++) {
      this.#energy += samples[i] ** 2;
      if ((this.#written + i + 1) % WINDOW) continue;
      if (this.#energy > AUDIBLE ** 2 * WINDOW) this.#audibleFrom = this.#written + i + 1 - WINDOW;
      this.#energy = 0;
    }
    if (samples.length) this.#chunks.push({ samples, arrivedAt });
    this.#written += samples.length;
  }

  end() {
    this.#ended = true;
  }

  pause() {
    if (!this.#ended) this.#countStall();
    this.#paused = true;
  }

  resume() {
    this.#paused = this.#cleared;
  }

  clear() {
    this.pause();
    this.#ended = this.#cleared = true;
  }

  /** Adds the next samples to `output`, whose first one sounds at `time`. */
  mixInto(output, time) {
    for (let i = 0; i < output.length; i++) {
      if (this.#held || !this.#chunks.length) {
        if (this.onset && !this.#paused) this.#dry += output.length - i;
        this.#stretch = null;
        return;
      }
      const { samples, arrivedAt } = this.#chunks[0];
      this.#countStall();
      this.#stretch ??= { arrivedAt, first: this.read };
      if (!this.onset && this.#audibleFrom !== null && this.read >= this.#audibleFrom) {
        const silenceMs = toMs(this.read - this.#stretch.first);
        this.onset = { time: time + i / RATE, arrivedAt: this.#stretch.arrivedAt, silenceMs };
      }
      this.read++;
      const fading = this.#paused || (!this.#ended && this.#written - this.read < this.#level);
      this.#level = Math.max(0, Math.min(FADE, this.#level + (fading ? -1 : 1)));
      output[i] += (samples[this.#offset++] * this.#level) / FADE;
      this.silentAt = time + (i + 1) / RATE;
      if (this.#offset === samples.length) {
        this.#chunks.shift();
        this.#offset = 0;
      }
    }
  }

  /** Silence is a stall only once more sound, or a pause, shows that the reply was not over. */
  #countStall() {
    this.stalled += this.#dry;
    this.#dry = 0;
  }
}

/** Plays replies on command, and tells how far each has got. One may fade out while the next begins. */
export class Mixer {
  #playouts = new Map();
  #reportedAt = 0;
  #report;

  constructor(report) {
    this.#report = report;
  }

  obey([id, command, ...values]) {
    if (command === "begin") this.#playouts.set(id, new Playout());
    else this.#playouts.get(id)?.[command](...values);
  }

  render(output, time) {
    output.fill(HUM);
    const due = time - this.#reportedAt >= REPORT_EVERY_S;
    if (due) this.#reportedAt = time;
    for (const [id, playout] of this.#playouts) {
      playout.mixInto(output, time);
      const { read, stalled, onset, silentAt, done } = playout;
      if (due || done) this.#report({ id, read, stalled, onset, silentAt, done });
      if (done) this.#playouts.delete(id);
    }
  }
}
