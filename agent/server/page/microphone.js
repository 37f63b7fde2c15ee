// The input device: blocks of 24 kHz audio, each with the time at which its last sample was spoken.

import { Resampler, toMs } from "./pcm.js";

// Gain control would lift the room's noise between words, and blur where speech ends.
const WANTED = { echoCancellation: true, autoGainControl: false, noiseSuppression: false, channelCount: 1 };
const BLOCK_MS = 20;
const RECENT_BLOCKS = 100;
const FRAMES_BUFFERED = 500; // of 10 ms, so that a busy page loses no words

/** Resolves to its `track`, and a function `close`. */
export async function openMicrophone({ onAudio, onLost }) {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: WANTED });
  const [track] = stream.getAudioTracks();
  track.onended = onLost;
  const resampler = new Resampler();
  const lags = [];
  let block = [];

  function take({ samples, rate, startMs }) {
    block.push(...resampler.process(samples, rate));
    if (toMs(block.length) < BLOCK_MS || track.readyState === "ended") return;
    // `startMs` is on the source's own clock. Blocks come late, never early, so the promptest ties it to the page's.
    const endMs = startMs + (samples.length * 1000) / rate;
    if (lags.push(performance.now() - endMs) > RECENT_BLOCKS) lags.shift();
    const latencyMs = track.stats?.minimumLatency || (track.getSettings().latency ?? 0) * 1000;
    onAudio(block, endMs + Math.min(...lags) - latencyMs);
    block = [];
  }

  let context;
  const close = () => {
    track.stop();
    context?.close();
  };
  try {
    if (globalThis.MediaStreamTrackProcessor) readDirectly(track, take).catch(onLost);
    else await readThroughWorklet((context = new AudioContext()), stream, take);
  } catch (error) {
    close();
    throw error;
  }
  return { track, close };
}

/** In Chromium a worklet gets the microphone through a queue that grows at each hiccup, and that it cannot see. */
async function readDirectly(track, take) {
  for await (const frame of new MediaStreamTrackProcessor({ track, maxBufferSize: FRAMES_BUFFERED }).readable) {
    const samples = new Float32Array(frame.numberOfFrames);
    frame.copyTo(samples, { planeIndex: 0, format: "f32-planar" });
    take({ samples, rate: frame.sampleRate, startMs: frame.timestamp / 1000 });
    frame.close();
  }
}

async function readThroughWorklet(context, stream, take) {
  await context.audioWorklet.addModule(new URL("microphone-worklet.js", import.meta.url));
  const node = new AudioWorkletNode(context, "microphone", { channelCount: 1, channelCountMode: "explicit" });
  node.port.onmessage = ({ data }) => take(data);
  context.createMediaStreamSource(stream).connect(node).connect(context.destination);
}
