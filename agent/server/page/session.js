// One conversation on one socket, in the Realtime protocol with firstword's reports.

import { encode, RATE, toMs } from "./pcm.js";
import { Reply } from "./reply.js";

const BLOCKS_KEPT = 3000; // a minute, which is longer than any turn waits
const HARMLESS = ["response_cancel_not_active", "session_expired"]; // it ended as we stopped it; the state shows it
const FORMAT = { type: "audio/pcm", rate: RATE };

export class Session {
  #send;
  #speaker;
  #captions;
  #onTurn;
  #onChange;
  #replies = new Map();
  #utterances = new Map();
  #latest = null;
  #writing = false;
  #submitted = null; // when the typed prompt that still wants an answer was sent
  #userSpeaks = false;
  #sentMs = 0;
  #blocks = [];

  constructor({ send, speaker, captions, onTurn, onChange }) {
    this.#send = send;
    this.#speaker = speaker;
    this.#captions = captions;
    this.#onTurn = onTurn;
    this.#onChange = onChange;
    const input = { format: FORMAT, transcription: { model: "whisper-1" }, turn_detection: { type: "semantic_vad" } };
    send("session.update", { session: { type: "realtime", audio: { input, output: { format: FORMAT } } } });
  }

  get answering() {
    return this.#submitted !== null || Boolean(this.#latest?.playing);
  }

  get activity() {
    if (this.#userSpeaks || (this.#latest?.playing && this.#latest.paused)) return "Hearing you";
    if (this.#latest?.audible) return "Speaking";
    return this.answering ? "Thinking" : null;
  }

  ask(text, at) {
    this.stop();
    const item = { type: "message", role: "user", content: [{ type: "input_text", text }] };
    this.#submitted = String(at);
    this.#send("conversation.item.create", { item });
    this.#send("response.create", { response: { metadata: { submitted: this.#submitted } } });
    this.#captions.user().say(text);
    this.#onChange();
  }

  hear(samples, endedAt) {
    this.#send("input_audio_buffer.append", { audio: encode(samples) });
    this.#sentMs += toMs(samples.length);
    if (this.#blocks.push({ endMs: this.#sentMs, endedAt }) > BLOCKS_KEPT) this.#blocks.shift();
  }

  stop() {
    this.#latest?.interrupt();
    if (this.#writing || this.#submitted !== null) this.#send("response.cancel");
    this.#writing = false;
    this.#submitted = null;
    this.#onChange();
  }

  /** The socket has closed. */
  close() {
    this.#latest?.interrupt();
    for (const utterance of this.#utterances.values()) utterance.say("");
  }

  receive(event, arrivedAt) {
    const reply = this.#replies.get(event.response_id ?? event.response?.id);
    if (event.type === "response.created") this.#begin(event.response);
    else if (reply) this.#ofReply(reply, event, arrivedAt);
    else this.#ofInput(event);
    this.#onChange();
  }

  #begin({ id, metadata }) {
    this.#latest?.interrupt();
    const parts = { speaker: this.#speaker, send: this.#send, onChange: this.#onChange, onTurn: this.#onTurn };
    const reply = (this.#latest = new Reply(id, { ...parts, caption: this.#captions.agent() }));
    this.#replies.set(id, reply);
    this.#writing = true;
    if (!metadata?.submitted) return;
    reply.origin = Number(metadata.submitted);
    if (metadata.submitted === this.#submitted) this.#submitted = null;
    else reply.interrupt(); // stopped, or followed by another prompt, while this was on its way
  }

  #ofReply(reply, event, arrivedAt) {
    switch (event.type) {
      case "firstword.origin":
        if (event.audio_ms !== null) reply.origin = this.#spokenAt(event.audio_ms);
        break;
      case "response.output_audio.delta":
        reply.itemId = event.item_id;
        return reply.play(event.delta, arrivedAt);
      case "response.output_audio_transcript.delta":
        return reply.caption.write(event.delta);
      case "firstword.words":
        return reply.caption.place(event.words);
      case "firstword.pause":
      case "firstword.resume":
        return reply.pause(event.type === "firstword.pause");
      case "firstword.clear":
        return reply.interrupt();
      case "response.done":
        if (reply === this.#latest) this.#writing = false;
        return event.response.status === "cancelled" ? reply.interrupt() : reply.end();
      case "firstword.turn":
        reply.turn = event.turn;
        if (event.final) reply.caption.settle(event.turn);
        return this.#onTurn(event.turn, event.final);
    }
  }

  #ofInput(event) {
    switch (event.type) {
      case "input_audio_buffer.speech_started":
      case "input_audio_buffer.speech_stopped":
        this.#userSpeaks = event.type.endsWith("started");
        break;
      case "input_audio_buffer.committed":
        this.#utterances.set(event.item_id, this.#captions.user());
        break;
      case "conversation.item.input_audio_transcription.completed":
      case "conversation.item.input_audio_transcription.failed":
        this.#utterances.get(event.item_id)?.say(event.transcript ?? "");
        this.#utterances.delete(event.item_id);
        if (event.error) this.#captions.note(event.error.message, { bad: true });
        break;
      case "error":
        if (HARMLESS.includes(event.error.code)) break;
        this.#submitted = null;
        this.#captions.note(event.error.message, { bad: true });
    }
  }

  #spokenAt(audioMs) {
    const block = this.#blocks.find(({ endMs }) => endMs >= audioMs) ?? this.#blocks.at(-1);
    return block ? block.endedAt - (block.endMs - audioMs) : null;
  }
}
