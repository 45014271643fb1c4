// An episode on the server, which this page asks for a step at a time.

import { tell } from "./common.js";

const MAX_STEPS = 256;

export class Stage {
  /** `speed()` is in real time's units. `input()` goes with each request. `show(frame)` gets each answer. */
  constructor(scenario, { speed, input, show }) {
    Object.assign(this, { speed, input, show, owed: 0, asking: true, stale: true });
    this.socket = new WebSocket(`ws://${location.host}/stage`);
    this.socket.onopen = () => (this.closed ? this.socket.close() : this.socket.send(JSON.stringify(scenario)));
    this.socket.onmessage = ({ data }) => this.closed || this.receive(JSON.parse(data));
    this.socket.onclose = () => (this.closed = true);
    requestAnimationFrame((now) => this.tick(now));
  }

  receive(message) {
    this.asking = false;
    if (message.error) {
      this.close();
      tell(message.error);
    } else if (message.pace) {
      Object.assign(this, message);
    } else {
      this.over = message.over;
      this.show(message);
    }
  }

  tick(now) {
    if (this.closed) return;
    requestAnimationFrame((later) => this.tick(later));
    const seconds = Math.min(now - (this.then ?? now), 50) / 1000;
    this.then = now;
    if (this.pace && !this.over && seconds) this.owed = Math.min(MAX_STEPS, this.owed + seconds * this.pace * this.speed());
    // Rounding, with the rest carried over, keeps a 60 Hz screen at one step a frame despite its jitter.
    const steps = this.stale ? 0 : Math.round(this.owed);
    if (this.asking || !(steps > 0 || this.stale)) return;
    Object.assign(this, { asking: true, stale: false, owed: this.owed - steps });
    this.socket.send(JSON.stringify({ steps, ...this.input(steps) }));
  }

  close() {
    this.closed = true;
    if (this.socket.readyState === WebSocket.OPEN) this.socket.close();
  }
}
