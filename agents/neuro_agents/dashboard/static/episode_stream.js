// The WebSocket client for episodes that run on the server. It asks for steps at the game's pace, and gets frames.

const MAX_STEPS = 256; // in one request, as the server allows
const MAX_FRAME_MS = 50; // a longer gap, as in a background tab, is not caught up

export class EpisodeStream {
  header = null; // the server's first message. Its `pace` is the steps in a second of real time.
  seconds = 0; // of game time so far
  over = false;
  closed = false;

  #socket;
  #callbacks;
  #stepsDue = 0;
  #singleSteps = 0;
  #awaitingReply = true; // only one request is in flight at a time
  #needsRedraw = true;
  #lastTick = null;

  /**
   * `episodes` says what to play, as `StreamRequest` in pages.py does. The callbacks are:
   * - `speed()`, which returns a multiple of real time;
   * - `input(steps)`, which returns further fields for a request;
   * - `show(frame)`, which draws a frame;
   * - `onRefused(cause)` and `onLost()`, for a stream that the server has turned down, and one that has broken.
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
      if (this.closed) return;
      this.closed = true;
      callbacks.onLost();
    };
    requestAnimationFrame((now) => this.#tick(now));
  }

  /** Ask for the current frame again, without a step. */
  redraw() {
    this.#needsRedraw = true;
  }

  /** Play one step, whatever the speed. */
  stepOnce() {
    this.#singleSteps++;
  }

  close() {
    this.closed = true;
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.close();
  }

  #receive(message) {
    this.#awaitingReply = false;
    if (message.error) {
      this.close();
      this.#callbacks.onRefused(message.error);
    } else if (!this.header) {
      this.header = message;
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
    const speed = this.header && !this.over ? this.#callbacks.speed() : 0;
    if (!speed) this.#stepsDue = 0;
    else if (seconds) this.#stepsDue = Math.min(MAX_STEPS, this.#stepsDue + seconds * this.header.pace * speed);
    if (!this.#awaitingReply) this.#askForFrame();
  }

  #askForFrame() {
    // Round, and carry the remainder over. Then a 60 Hz screen gets one step in every frame, despite its jitter.
    const steps = this.#needsRedraw ? 0 : Math.round(this.#stepsDue) || Math.min(1, this.#singleSteps);
    if (!(steps > 0 || this.#needsRedraw)) return;
    this.#awaitingReply = true;
    this.#needsRedraw = false;
    this.#stepsDue -= steps;
    this.#singleSteps = Math.max(0, this.#singleSteps - steps);
    this.seconds += steps / this.header.pace;
    this.#socket.send(JSON.stringify({ steps, ...this.#callbacks.input(steps) }));
  }
}
