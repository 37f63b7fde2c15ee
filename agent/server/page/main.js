// Joins the controls, the devices and the session.

import { Captions, footnote } from "./captions.js";
import { Connection } from "./connection.js";
import { byId, setText } from "./dom.js";
import { openMicrophone } from "./microphone.js";
import { Session } from "./session.js";
import { Speaker } from "./speaker.js";
import { runTicker } from "./ticker.js";
import { showWaterfall } from "./waterfall.js";
import { INSECURE, MICROPHONE_LOST, microphoneProblem, NEW_SESSION, speakerProblem, STATES } from "./wording.js";

const warn = (text) => setText(byId("audio-notice"), text);
const captions = new Captions(byId("captions"));
const speaker = await Speaker.open().catch((error) => {
  warn(speakerProblem(error));
  throw error;
});
let state = "connecting";
let session = null;
let closeMicrophone = null;
let switching = false;

const connection = new Connection({ onState, onEvent: (event, at) => session.receive(event, at) });

function onState(next) {
  state = next;
  session?.close();
  session = null;
  if (state === "ready") {
    session = new Session({ send: connection.send, speaker, captions, onTurn, onChange: show });
    if (!captions.empty) captions.note(NEW_SESSION);
  }
  if (state === "idle") stopListening();
  const locked = state === "locked" || state === "refused";
  const unlocking = !locked && byId("unlock").contains(document.activeElement);
  byId("unlock").hidden = !locked;
  if (locked || unlocking) byId(locked ? "token" : "prompt").focus();
  setText(byId("connection-notice"), STATES[state][1]);
  byId("state").dataset.state = state;
  show();
}

function onTurn(turn, final) {
  connection.touch();
  showWaterfall(turn);
  if (final && !turn.interrupted) setText(byId("announcement"), `${turn.error ?? turn.heard} (${footnote(turn)})`);
}

function show() {
  setText(byId("state"), session?.activity ?? (session && closeMicrophone ? "Listening" : STATES[state][0]));
  byId("send").disabled = !session;
  byId("talk").disabled = !isSecureContext || (!session && !closeMicrophone);
  byId("talk").ariaPressed = Boolean(closeMicrophone);
  byId("stop").ariaDisabled = !session?.answering; // not `disabled`, which would drop the keyboard's focus
}

function showLevel(samples) {
  const peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
  byId("talk").style.setProperty("--level", Math.min(1, Math.sqrt(peak) * 1.5).toFixed(1));
}

async function startListening() {
  const onAudio = (samples, endedAt) => {
    session?.hear(samples, endedAt);
    showLevel(samples);
  };
  const onLost = () => {
    stopListening();
    warn(MICROPHONE_LOST);
  };
  try {
    closeMicrophone = await openMicrophone({ onAudio, onLost });
    warn("");
  } catch (error) {
    warn(microphoneProblem(error));
  }
  show();
}

function stopListening() {
  closeMicrophone?.();
  closeMicrophone = null;
  showLevel([]);
  show();
}

byId("talk").onclick = async () => {
  if (switching) return; // the browser is still asking
  switching = true;
  await (closeMicrophone ? stopListening() : startListening());
  switching = false;
};

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("prompt").value.trim();
  if (!text || !session) return;
  session.ask(text, event.timeStamp);
  byId("prompt").value = "";
};

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  connection.unlock(byId("token").value.trim());
};

byId("stop").onclick = () => session?.stop();
addEventListener("keydown", ({ key, isComposing }) => key === "Escape" && !isComposing && session?.stop());

for (const gesture of ["keydown", "input", "click"]) {
  const wake = () => {
    speaker.wake();
    connection.touch();
  };
  addEventListener(gesture, wake, { capture: true });
}

if (!isSecureContext) warn(INSECURE);
runTicker();
