// One conversation on one connection, in the Realtime protocol with firstword's reports.

import { encode, RATE, toMs } from "./pcm.js";
import { Reply } from "./reply.js";
import { TrackReply } from "./track-reply.js";
import { handedOver, TOOL_DONE, TOOL_RUNNING } from "./wording.js";

const BLOCKS_KEPT = 3000; // a minute, which is longer than any turn waits
const REPLIES_KEPT = 20;
const COMMIT_MS = 500; // the end of speech is followed at once by its item, unless it held no prompt
const HARMLESS = ["response_cancel_not_active", "session_expired"]; // it ended as we stopped it; the state shows it
const FORMAT = { type: "audio/pcm", rate: RATE };

export class Session {
  /** Whether the agent has something to say, and waits until the browser may play it. */
  waiting = false;
  #parts;
  #send;
  #captions;
  #replies = new Map();
  #utterances = new Map(); // by item, from the first words until the transcript
  #lastUtterance = null;
  #latest = null;
  #submitted = null; // the typed prompt that still wants an answer
  #userSpeaks = false;
  #toolNote = null;
  #begun = false;
  #sentMs = 0;
  #blocks = [];

  /** `parts` are webrtc, send, speaker, captions, onTurn and onChange. */
  constructor(parts) {
    this.#parts = parts;
    this.#send = parts.send;
    this.#captions = parts.captions;
    const input = { format: FORMAT, transcription: { model: "whisper-1" }, turn_detection: { type: "semantic_vad" } };
    this.#send("session.update", { session: { type: "realtime", audio: { input, output: { format: FORMAT } } } });
  }

  get answering() {
    return Boolean(this.#submitted || this.#latest?.playing || this.#toolNote);
  }

  get activity() {
    if (this.#userSpeaks || (this.#latest?.playing && this.#latest.paused)) return "Hearing you";
    if (this.#latest?.audible) return "Speaking";
    if (this.#toolNote) return "Working";
    return this.answering ? "Thinking" : null;
  }

  /** The browser can play sound now. */
  begin() {
    if (!this.#begun) this.#send("firstword.begin");
    this.#begun = true;
    this.waiting = false;
  }

  ask(text, at) {
    this.stop();
    const item = { type: "message", role: "user", content: [{ type: "input_text", text }] };
    const id = String(at);
    this.#send("conversation.item.create", { item, event_id: id });
    this.#send("response.create", { response: { metadata: { submitted: id } } });
    this.#submitted = { id, line: this.#captions.user() };
    this.#submitted.line.say(text);
    this.#parts.onChange();
  }

  hear(samples, endedAt) {
    if (this.#parts.webrtc) return;
    this.#send("input_audio_buffer.append", { audio: encode(samples) });
    this.#sentMs += toMs(samples.length);
    if (this.#blocks.push({ endMs: this.#sentMs, endedAt }) > BLOCKS_KEPT) this.#blocks.shift();
  }

  /** The cancel is always sent: a reply may be on its way here, or between its parts while a tool runs. */
  stop() {
    this.#latest?.interrupt();
    this.#send("response.cancel");
    this.#submitted = null;
    this.#parts.onChange();
  }

  /** The connection has closed. */
  close() {
    this.#latest?.interrupt();
    this.#latest?.caption.removeIfUnheard();
    this.#onTools(0);
    for (const utterance of this.#utterances.values()) utterance.line.say("");
  }

  receive(event, arrivedAt) {
    const reply = this.#replies.get(event.response_id ?? event.response?.id);
    if (event.type === "response.created") this.#onResponse(event.response);
    else if (reply) this.#ofReply(reply, event, arrivedAt);
    else this.#ofSession(event);
    this.#parts.onChange();
  }

  #onResponse({ id, metadata }) {
    this.#latest?.interrupt();
    const parts = { ...this.#parts, caption: this.#captions.agent() };
    const reply = (this.#latest = new (parts.webrtc ? TrackReply : Reply)(id, parts));
    if (this.#replies.set(id, reply).size > REPLIES_KEPT) this.#replies.delete(this.#replies.keys().next().value);
    if (!metadata?.submitted) return;
    reply.origin = Number(metadata.submitted);
    if (metadata.submitted === this.#submitted?.id) this.#submitted = null;
    else reply.interrupt(); // stopped, refused, or followed by another prompt, while this was on its way
  }

  #ofReply(reply, event, arrivedAt) {
    switch (event.type) {
      case "firstword.origin":
        reply.kind = reply.caption.kind = event.kind;
        if (event.audio_ms !== null) reply.origin = this.#spokenAt(event.audio_ms);
        else if (event.continues) reply.origin = this.#replies.get(event.continues)?.origin ?? null;
        break;
      case "response.output_audio.delta":
        reply.itemId = event.item_id;
        return reply.play(event.delta, arrivedAt);
      case "output_audio_buffer.started":
        return reply.start();
      case "response.output_audio_transcript.delta":
        return reply.caption.write(event.delta);
      case "firstword.words":
        return reply.caption.place(event.words);
      case "firstword.pause":
      case "firstword.resume":
        return reply.pause(event.type === "firstword.pause");
      case "firstword.clear":
      case "output_audio_buffer.cleared":
        return reply.interrupt();
      case "response.done":
        return event.response.status === "cancelled" ? reply.interrupt() : reply.end();
      case "firstword.turn":
        if (reply.kind === "answer") this.#parts.onTurn((reply.turn = event.turn));
        if (!event.final) break;
        reply.finish?.();
        reply.caption.settle(event.turn, event.heard);
    }
  }

  #ofSession(event) {
    switch (event.type) {
      case "firstword.waiting":
        this.waiting = !this.#begun;
        break;
      case "input_audio_buffer.speech_started":
        this.#userSpeaks = true;
        break;
      case "firstword.transcript":
        return this.#utterance(event.item_id).line.say(event.text, { draft: true });
      case "input_audio_buffer.speech_stopped":
        this.#userSpeaks = false;
        setTimeout(() => this.#utterances.get(event.item_id)?.committed || this.#settle(event.item_id, ""), COMMIT_MS);
        break;
      case "input_audio_buffer.committed":
        this.#utterance(event.item_id).committed = true;
        break;
      case "conversation.item.input_audio_transcription.completed":
        this.#lastUtterance = this.#utterances.get(event.item_id);
        return this.#settle(event.item_id, event.transcript);
      case "conversation.item.input_audio_transcription.failed":
        this.#settle(event.item_id, "");
        this.#captions.note(event.error.message, "bad");
        return this.#parts.onTurn({ ttfaw_ms: null });
      case "conversation.item.deleted":
        return event.item_id === this.#lastUtterance?.id && this.#takeBack();
      case "firstword.tools":
        return this.#onTools(event.running);
      case "firstword.hand_over":
        return this.#captions.note(handedOver(event.name), "hand-over");
      case "error":
        return HARMLESS.includes(event.error.code) || this.#onError(event.error);
    }
  }

  #utterance(id) {
    if (!this.#utterances.has(id)) this.#utterances.set(id, { id, line: this.#captions.user() });
    return this.#utterances.get(id);
  }

  #settle(id, text) {
    this.#utterances.get(id)?.line.say(text);
    this.#utterances.delete(id);
  }

  /** The user was not done. What they said and its answer stay in view only if that answer made a sound. */
  #takeBack() {
    for (const line of [this.#lastUtterance.line, this.#latest.caption]) line.takeBack(this.#latest.sounded);
  }

  #onTools(running) {
    if (running) this.#toolNote ??= this.#captions.note(TOOL_RUNNING, "tool");
    else if (this.#toolNote) {
      this.#toolNote.textContent = TOOL_DONE;
      this.#toolNote = null;
    }
  }

  #onError({ message, event_id }) {
    if (event_id && event_id === this.#submitted?.id) {
      this.#submitted.line.say("");
      this.#send("response.cancel"); // or the request that followed it would answer the prompt before
    }
    this.#submitted = null;
    this.#captions.note(message, "bad");
  }

  #spokenAt(audioMs) {
    const block = this.#blocks.find(({ endMs }) => endMs >= audioMs) ?? this.#blocks.at(-1);
    return block ? block.endedAt - (block.endMs - audioMs) : null;
  }
}
