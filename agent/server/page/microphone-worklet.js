// Hands the microphone's samples from the audio thread to the page.

class MicrophoneProcessor extends AudioWorkletProcessor {
  process([[samples]]) {
    if (samples) this.port.postMessage({ samples, rate: sampleRate, startMs: currentTime * 1000 });
    return true;
  }
}

registerProcessor("microphone", MicrophoneProcessor);
