// One place along the axis, which every trace and the map show together.

const LONG_STEP = 10;

export class Cursor {
  #followers = [];
  #index = null;

  /** `from` and `to` are the first and last index of the axis that are in view. */
  constructor(from, to) {
    Object.assign(this, { from, to });
  }

  /** `show` gets an index of the axis, or null while nothing is pointed at. */
  follow(show) {
    this.#followers.push(show);
    show(this.#index);
  }

  move(index) {
    this.#index = index === null ? null : Math.min(Math.max(index, this.from), this.to);
    for (const show of this.#followers) show(this.#index);
  }

  /** Attributes by which a drawing moves it. `indexAt(event)` is where a pointer is. */
  handlers(indexAt) {
    const point = (event) => this.move(indexAt(event));
    const onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.move((this.#index ?? this.from) + step * (event.shiftKey ? LONG_STEP : 1));
    };
    // A finger leaves as it lifts, and its reading should stay.
    const onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.move(null);
    return { tabindex: 0, onpointermove: point, onpointerdown: point, onpointerleave, onkeydown };
  }
}
