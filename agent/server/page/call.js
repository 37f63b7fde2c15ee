// The WebRTC way to the server. Audio travels on media tracks, and the browser plays it.

import { NO_ROUTE, NO_WEBRTC } from "./wording.js";

const CONNECT_MS = 8000;
const PASSING = [401, 502, 503, 504]; // the connection finds out why, and tries again

export class Call {
  #peer;
  #channel;
  #sender;
  #onClose;
  #overdue;
  #audio = new Audio();

  constructor({ query, token, onMessage, onClose }) {
    this.#onClose = onClose;
    if (!globalThis.RTCPeerConnection) {
      queueMicrotask(() => onClose(NO_WEBRTC));
      return;
    }
    const peer = (this.#peer = new RTCPeerConnection());
    this.#sender = peer.addTransceiver("audio").sender;
    this.#channel = peer.createDataChannel("oai-events");
    this.#channel.onmessage = onMessage;
    let problem = NO_ROUTE; // trying again would only take another of the server's places
    this.#channel.onopen = () => {
      problem = "";
      clearTimeout(this.#overdue);
    };
    this.#channel.onclose = () => onClose(problem);
    peer.onconnectionstatechange = () => peer.connectionState === "failed" && onClose(problem);
    peer.ontrack = ({ track }) => {
      this.#audio.srcObject = new MediaStream([track]);
      this.wake();
    };
    this.#offer(query, token).catch(() => onClose());
  }

  get mostBytes() {
    return this.#peer.sctp?.maxMessageSize ?? 2 ** 16;
  }

  send(text) {
    if (this.#channel?.readyState === "open") this.#channel.send(text);
  }

  setMicrophone(track) {
    this.#sender?.replaceTrack(track).catch(() => {}); // the call has just ended
  }

  /** Before a click or a key, the browser refuses. */
  wake() {
    if (this.#audio.srcObject && this.#audio.paused) this.#audio.play().catch(() => {});
  }

  close() {
    clearTimeout(this.#overdue);
    this.#peer?.close();
    this.#audio.srcObject = null;
  }

  async #offer(query, token) {
    const offer = await this.#peer.createOffer();
    await this.#peer.setLocalDescription(offer);
    const headers = { "Content-Type": "application/sdp", ...(token && { Authorization: `Bearer ${token}` }) };
    const answer = await fetch(`v1/realtime/calls?${query}`, { method: "POST", headers, body: offer.sdp });
    if (!answer.ok) return this.#onClose(PASSING.includes(answer.status) ? "" : (await answer.json()).error.message);
    await this.#peer.setRemoteDescription({ type: "answer", sdp: await answer.text() });
    this.#overdue = setTimeout(() => this.#onClose(NO_ROUTE), CONNECT_MS);
  }
}
