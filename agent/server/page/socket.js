// The WebSocket way to the server. Audio travels in the events.

export class Socket {
  mostBytes = Infinity;
  #socket;

  constructor({ query, token, onMessage, onClose }) {
    const url = new URL(`v1/realtime?${query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    // A subprotocol may hold no space, /, = or bracket.
    const key = token.replace(/[^\w.-]/g, (letter) => `%${letter.charCodeAt(0).toString(16)}`);
    this.#socket = new WebSocket(url, ["realtime", ...(key ? [`openai-insecure-api-key.${key}`] : [])]);
    this.#socket.onmessage = onMessage;
    this.#socket.onclose = () => onClose();
  }

  send(text) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(text);
  }

  setMicrophone() {}

  close() {
    this.#socket.close();
  }
}
