// Brings the microphone to 24 kHz on the audio thread, and hands it over 20 ms at a time.

import { RATE } from "./pcm.js";

class MicrophoneProcessor extends AudioWorkletProcessor {
  #block = new Float32Array(0.02 * RATE);
  #filled = 0;
  #previous = 0;
  #next = 0; // where the next sample lies between the previous input and this one

  process([[input = []]]) {
    for (let i = 0; i < input.length; i++) {
      for (; this.#next < 1; this.#next += sampleRate / RATE) {
        this.#block[this.#filled++] = this.#previous + (input[i] - this.#previous) * this.#next;
        if (this.#filled === this.#block.length) {
          this.port.postMessage(this.#block);
          this.#filled = 0;
        }
      }
      this.#next -= 1;
      this.#previous = input[i];
    }
    return true;
  }
}

registerProcessor("microphone", MicrophoneProcessor);
