// The WebSocket client for episodes that run on the server. It asks for steps at the game's pace, and gets frames.

import { showError } from "./common.js";

const MAX_STEPS = 256; // in one request, as the server allows
const MAX_FRAME_MS = 50; // a longer gap, as in a background tab, is not caught up

export class EpisodeStream {
  pace = null; // steps a second in real time. The server's first message sets this and `labels`.
  labels = [];
  over = false;
  closed = false;

  #socket;
  #callbacks;
  #stepsDue = 0;
  #awaitingReply = true; // only one request is in flight at a time
  #needsRedraw = true;
  #lastTick = null;

  /**
   * `episodes` says what to play, as `StreamRequest` in pages.py does. The callbacks are:
   * - `speed()`, which returns a multiple of real time;
   * - `input(steps)`, which returns further fields for a request;
   * - `show(frame)`, which draws a frame.
   */
  constructor(episodes, callbacks) {
    this.#callbacks = callbacks;
    this.#socket = new WebSocket(`ws://${location.host}/stage`);
    this.#socket.onopen = () => {
      if (this.closed) this.#socket.close();
      else this.#socket.send(JSON.stringify(episodes));
    };
    this.#socket.onmessage = ({ data }) => {
      if (!this.closed) this.#receive(JSON.parse(data));
    };
    this.#socket.onclose = () => {
      this.closed = true;
    };
    requestAnimationFrame((now) => this.#tick(now));
  }

  /** Ask for the current frame again, without a step. */
  redraw() {
    this.#needsRedraw = true;
  }

  close() {
    this.closed = true;
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.close();
  }

  #receive(message) {
    this.#awaitingReply = false;
    if (message.error) {
      this.close();
      showError(message.error);
    } else if (message.pace) {
      this.pace = message.pace;
      this.labels = message.labels;
    } else {
      this.over = message.over;
      this.#callbacks.show(message);
    }
  }

  #tick(now) {
    if (this.closed) return;
    requestAnimationFrame((later) => this.#tick(later));
    const seconds = Math.min(now - (this.#lastTick ?? now), MAX_FRAME_MS) / 1000;
    this.#lastTick = now;
    if (this.pace && !this.over && seconds) {
      this.#stepsDue = Math.min(MAX_STEPS, this.#stepsDue + seconds * this.pace * this.#callbacks.speed());
    }
    // Round, and carry the remainder over. Then a 60 Hz screen gets one step in every frame, despite its jitter.
    const steps = this.#needsRedraw ? 0 : Math.round(this.#stepsDue);
    if (this.#awaitingReply || !(steps > 0 || this.#needsRedraw)) return;
    this.#awaitingReply = true;
    this.#needsRedraw = false;
    this.#stepsDue -= steps;
    this.#socket.send(JSON.stringify({ steps, ...this.#callbacks.input(steps) }));
  }
}
