// Audio as the Realtime protocol carries it: base64 of 16-bit samples at 24 kHz.

export const RATE = 24000;

export const toMs = (samples) => (samples * 1000) / RATE;

export function decode(base64) {
  const bytes = atob(base64);
  const samples = new Float32Array(bytes.length >> 1);
  for (let i = 0; i < samples.length; i++) {
    samples[i] = (((bytes.charCodeAt(2 * i + 1) << 24) >> 16) | bytes.charCodeAt(2 * i)) / 32768;
  }
  return samples;
}

export function encode(samples) {
  const whole = Int16Array.from(samples, (sample) => Math.round(Math.max(-1, Math.min(1, sample)) * 32767));
  return btoa(String.fromCharCode(...new Uint8Array(whole.buffer)));
}

/** Brings a stream to 24 kHz. Each sample is a triangular average of its neighbours, which is enough for speech. */
export class Resampler {
  #input = [];
  #centre = 0;

  process(samples, rate) {
    const step = rate / RATE;
    const reach = Math.max(1, step);
    const output = [];
    this.#input.push(...samples);
    for (; this.#centre + reach <= this.#input.length; this.#centre += step) {
      let sum = 0;
      let weights = 0;
      for (let i = Math.max(0, Math.ceil(this.#centre - reach)); i < this.#centre + reach; i++) {
        const weight = reach - Math.abs(i - this.#centre);
        sum += this.#input[i] * weight;
        weights += weight;
      }
      output.push(sum / weights);
    }
    this.#centre -= this.#input.splice(0, Math.floor(this.#centre - reach)).length;
    return output;
  }
}
