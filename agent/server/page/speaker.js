// The output device. It turns the audio thread's positions into times at the speaker, on performance.now()'s clock.

import { RATE, toMs } from "./pcm.js";
import { Mixer } from "./playout.js";

export class Speaker {
  #context = new AudioContext({ sampleRate: RATE, latencyHint: "interactive" });
  #listeners = new Map();
  #post;
  /** Called when the browser begins to play sound. */
  onRunning = () => {};

  static async open() {
    const speaker = new Speaker();
    const node = speaker.#context.audioWorklet ? await speaker.#onAudioThread() : speaker.#onMainThread();
    node.connect(speaker.#context.destination);
    speaker.#context.onstatechange = () => speaker.running && speaker.onRunning();
    return speaker;
  }

  get running() {
    return this.#context.state === "running";
  }

  /** A browser starts sound only from a click or a key. Call this on each, so that no reply waits for the device. */
  wake() {
    if (!this.running) this.#context.resume();
  }

  begin(id, onPosition) {
    this.#listeners.set(id, onPosition);
    this.tell(id, "begin");
  }

  /** Calls a method of the reply's Playout. */
  tell(id, command, ...values) {
    this.#post([id, command, ...values]);
  }

  async #onAudioThread() {
    await this.#context.audioWorklet.addModule(new URL("speaker-worklet.js", import.meta.url));
    const node = new AudioWorkletNode(this.#context, "speaker", { numberOfInputs: 0, outputChannelCount: [1] });
    node.port.onmessage = ({ data }) => this.#moved(data);
    this.#post = (message) => node.port.postMessage(message);
    return node;
  }

  /** An insecure origin has no worklets. This older way starts later. */
  #onMainThread() {
    const mixer = new Mixer((position) => this.#moved(position));
    const node = this.#context.createScriptProcessor(1024, 0, 1);
    node.onaudioprocess = (event) => mixer.render(event.outputBuffer.getChannelData(0), event.playbackTime);
    this.#post = (message) => mixer.obey(message);
    return node;
  }

  #moved({ id, read, stalled, onset, silentAt, done }) {
    const { contextTime, performanceTime } = this.#context.getOutputTimestamp();
    const zero = performanceTime
      ? performanceTime - contextTime * 1000
      : performance.now() - (this.#context.currentTime - (this.#context.outputLatency ?? 0)) * 1000; // only just started
    this.#listeners.get(id)({
      readMs: toMs(read),
      stalledMs: toMs(stalled),
      silentAt: zero + silentAt * 1000,
      onset: onset && { ...onset, heardAt: zero + onset.time * 1000 },
      done,
    });
    if (done) this.#listeners.delete(id);
  }
}
