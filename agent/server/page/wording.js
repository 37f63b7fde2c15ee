// What the page says about each state: a label, then the cause and the fix, and perhaps a button.

export const STATES = {
  connecting: ["Connecting", ""],
  ready: ["Ready", ""],
  waiting: ["Ready", "The agent speaks first, and a browser plays no sound until you click or press a key.", "Start"],
  silent: ["Not responding", "The server has stopped answering. This page waits a little, and then connects again."],
  ended: ["Call ended", "", "Call again"],
  unavailable: ["No WebRTC", "", "Try again"],
  warming: ["Warming up", "The server is loading its models. This page connects as soon as they are warm."],
  full: ["Full", "The server has all the listeners that it can serve smoothly. This page takes the next free place."],
  failed: ["Server failed", "The server could not load its models. Its terminal says why."],
  locked: ["Token needed", "This server needs a token: the value of FIRSTWORD_TOKEN where it runs."],
  refused: ["Token refused", "That token was not accepted. Copy it again from where the server runs."],
  disconnected: ["Reconnecting", "There is no connection to the server. This page keeps trying."],
  idle: ["Asleep", "Nothing happened for a while, so this page gave up its place. Click or type to connect again."],
};

export const INSECURE =
  "This address is not secure, so the browser allows no microphone and plays sound later. " +
  "Type here, or open the page over HTTPS or on localhost.";

export const MICROPHONE_LOST = "The microphone has stopped. Check it, and press Talk again.";

export const NEW_SESSION = "Connected again. What is above has been forgotten.";

export const HUNG_UP = "The agent has hung up.";

export const TOOL_RUNNING = "Using a tool…";

export const TOOL_DONE = "Used a tool";

export const NO_WEBRTC = "This browser has no WebRTC. Choose WebSocket.";

export const NO_ROUTE =
  "The server took the call, but no audio can reach it. Open its UDP ports or set ice_servers, or choose WebSocket.";

export const handedOver = (name) => `Handed over to ${name || "another agent"}`;

export const tooLong = (most, webrtc) =>
  `That message is over ${most.toLocaleString("en")} characters${webrtc ? ", or too large for WebRTC" : ""}. ` +
  "Shorten it, and send it again.";

export function microphoneProblem({ name, message }) {
  const known = {
    NotAllowedError: "The microphone was refused. Allow it beside the address bar and press Talk again, or type.",
    NotFoundError: "No microphone was found. Connect one and press Talk again, or type.",
    NotReadableError: "The microphone could not be opened. Close what else uses it and press Talk again, or type.",
  };
  return known[name] ?? `The microphone failed: ${message}`;
}

export const speakerProblem = ({ message }) => `This browser cannot play the replies: ${message}`;
