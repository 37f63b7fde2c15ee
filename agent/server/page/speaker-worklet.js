// Runs the mixer on the audio thread.

import { Mixer } from "./playout.js";

class SpeakerProcessor extends AudioWorkletProcessor {
  #mixer = new Mixer((position) => this.port.postMessage(position));

  constructor() {
    super();
    this.port.onmessage = ({ data }) => this.#mixer.obey(data);
  }

  process(_inputs, [[output]]) {
    this.#mixer.render(output, currentTime);
    return true;
  }
}

registerProcessor("speaker", SpeakerProcessor);
