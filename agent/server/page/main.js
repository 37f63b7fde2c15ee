// Joins the controls, the devices and the session.

import { Captions } from "./captions.js";
import { Connection } from "./connection.js";
import { byId, setText } from "./dom.js";
import { openMicrophone } from "./microphone.js";
import { Session } from "./session.js";
import { Speaker } from "./speaker.js";
import { runTicker } from "./ticker.js";
import { showWaterfall } from "./waterfall.js";
import * as wording from "./wording.js";

const MOST_CHARACTERS = 200_000; // the server's limit on one message

const warn = (text) => setText(byId("audio-notice"), text);
const captions = new Captions(byId("captions"), byId("announcement"));
const speaker = await Speaker.open().catch((error) => {
  warn(wording.speakerProblem(error));
  throw error;
});
let state = "connecting";
let problem = "";
let session = null;
let microphone = null;
let switching = false;

byId("transport").value = new URLSearchParams(location.search).get("transport") === "webrtc" ? "webrtc" : "websocket";
const connection = new Connection({
  webrtc: byId("transport").value === "webrtc",
  onState,
  onEvent: (event, at) => session.receive(event, at),
  onChange: show,
});

function onState(next, why = "") {
  [state, problem] = [next, why];
  session?.close();
  session = null;
  if (state === "ready") {
    const { webrtc, send } = connection;
    session = new Session({ webrtc, send, speaker, captions, onTurn, onChange: show });
    if (!captions.empty) captions.note(wording.NEW_SESSION);
    if (speaker.running) session.begin();
  }
  if (state === "ended") captions.note(wording.HUNG_UP);
  if (state === "idle" || state === "ended") stopListening();
  const locked = state === "locked" || state === "refused";
  const unlocking = !locked && byId("unlock").contains(document.activeElement);
  byId("unlock").hidden = !locked;
  if (locked || unlocking) byId(locked ? "token" : "prompt").focus();
  show();
}

speaker.onRunning = () => {
  session?.begin();
  show();
};

function onTurn(turn) {
  connection.touch();
  showWaterfall(turn, connection.webrtc);
}

function show() {
  const shown = connection.silent ? "silent" : session?.waiting ? "waiting" : state;
  const [label, notice, action = ""] = wording.STATES[shown];
  const activity = shown === "ready" && (session.activity ?? (microphone && "Listening"));
  setText(byId("state"), activity || label);
  byId("state").dataset.state = shown;
  setText(byId("connection-notice"), problem || notice);
  setText(byId("start"), action);
  byId("start").hidden = !action;
  byId("send").disabled = !session;
  byId("talk").disabled = !isSecureContext || (!session && !microphone);
  byId("talk").ariaPressed = Boolean(microphone);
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
    warn(wording.MICROPHONE_LOST);
  };
  try {
    microphone = await openMicrophone({ onAudio, onLost });
    connection.setMicrophone(microphone.track);
    warn("");
  } catch (error) {
    warn(wording.microphoneProblem(error));
  }
  show();
}

function stopListening() {
  microphone?.close();
  microphone = null;
  connection.setMicrophone(null);
  showLevel([]);
  show();
}

byId("talk").onclick = async () => {
  if (switching) return; // the browser is still asking
  switching = true;
  await (microphone ? stopListening() : startListening());
  switching = false;
};

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  const text = byId("prompt").value.trim().replace(/\p{Surrogate}/gu, "\ufffd"); // half an emoji is not JSON
  if (!text || !session) return;
  if ([...text].length > MOST_CHARACTERS || !connection.fits(text)) {
    captions.note(wording.tooLong(MOST_CHARACTERS, connection.webrtc), "bad");
    return;
  }
  session.ask(text, event.timeStamp);
  byId("prompt").value = "";
};

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  connection.unlock(byId("token").value.trim());
};

byId("start").onclick = () => {
  if (!session) connection.restart();
  byId("captions").focus({ preventScroll: true }); // the button is about to go
};

byId("transport").onchange = ({ target: { value } }) => {
  history.replaceState(null, "", value === "webrtc" ? "?transport=webrtc" : location.pathname);
  connection.webrtc = value === "webrtc";
  connection.restart();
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

if (navigator.userActivation?.hasBeenActive) speaker.wake(); // a click came while the page was loading
if (!isSecureContext) warn(wording.INSECURE);
runTicker();
