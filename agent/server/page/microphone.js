// The input device: blocks of 24 kHz audio, each with the time at which its last sample was spoken.

import { RATE, toMs } from "./pcm.js";

// Gain control would lift the room's noise between words, and blur where speech ends.
const WANTED = { echoCancellation: true, autoGainControl: false, noiseSuppression: false, channelCount: 1 };
const RECENT_BLOCKS = 25;

/** Resolves to a function that closes the microphone. */
export async function openMicrophone({ onAudio, onLost }) {
  // At the device's own rate, since Firefox connects a microphone to no other.
  const context = new AudioContext({ latencyHint: "interactive" });
  let track, node;
  const close = () => {
    if (node) node.port.onmessage = null;
    track?.stop();
    context.close();
  };
  try {
    await context.audioWorklet.addModule(new URL("microphone-worklet.js", import.meta.url));
    const stream = await navigator.mediaDevices.getUserMedia({ audio: WANTED });
    [track] = stream.getAudioTracks();
    track.onended = onLost;
    node = new AudioWorkletNode(context, "microphone", { channelCount: 1, channelCountMode: "explicit" });
    const filter = new BiquadFilterNode(context, { frequency: Math.min(RATE, context.sampleRate) * 0.4, Q: -3 });
    context.createMediaStreamSource(stream).connect(filter).connect(node).connect(context.destination);
  } catch (error) {
    close();
    throw error;
  }

  let capturedMs = 0;
  const starts = [];
  node.port.onmessage = ({ data: samples }) => {
    // A busy page gets blocks late, never early: the promptest recent one tells the time.
    capturedMs += toMs(samples.length);
    if (starts.push(performance.now() - capturedMs) > RECENT_BLOCKS) starts.shift();
    const latencyMs = track.stats?.latency || (track.getSettings().latency ?? 0) * 1000;
    onAudio(samples, Math.min(...starts) + capturedMs - latencyMs);
  };
  return close;
}
