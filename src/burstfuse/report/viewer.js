// Pan, zoom and the divider of a before-and-after picture, for the report and the app. Its owner draws the picture.

export const within = (value, least, most) => Math.min(Math.max(value, least), most);

export class Viewer {
  zoom = 1;  // 1 shows the whole picture.
  size = null;  // The picture's width and height at 100%, in CSS pixels. Without one, it fills the box.
  #centre = [0.5, 0.5];  // The point in the middle of the box, in shares of the picture.
  #box;
  #onView;

  /** `box` is a .compare element, `range` the slider that holds the divider's place, and `onView` redraws. */
  constructor(box, range, onView) {
    this.#box = box;
    this.#onView = onView;
    const divide = () => box.style.setProperty("--at", range.value + "%");
    let drag = null;
    range.addEventListener("input", divide);
    box.onpointerdown = event => {
      if (event.button) return;
      let last = this.pointOf(event);
      const pan = point => {
        this.panBy(point[0] - last[0], point[1] - last[1]);
        last = point;
      };
      const slide = ([x]) => {
        range.value = 100 * x / box.clientWidth;
        divide();
      };
      const isDivided = box.querySelector(".divider").offsetWidth > 0;
      drag = isDivided && (this.zoom == 1 || event.target.matches(".divider")) ? slide : pan;
      box.setPointerCapture(event.pointerId);
    };
    box.onpointermove = event => drag?.(this.pointOf(event));
    box.onpointerup = box.onpointercancel = () => { drag = null; };
    new ResizeObserver(() => this.panBy(0, 0)).observe(box);
  }

  /** The share of 100% at which the whole picture is shown. */
  get fit() {
    const [width, height] = this.#room;
    return this.size ? Math.min(width / this.size[0], height / this.size[1], 1) : 1;
  }

  /** Where the whole picture lies, in CSS pixels from the box's corner. */
  get placement() {
    const room = this.#room, [width, height] = this.#sides;
    return { left: room[0] / 2 - this.#centre[0] * width, top: room[1] / 2 - this.#centre[1] * height, width, height };
  }

  /** The left, top, right and bottom of what is in the box, in shares of the picture. */
  get view() {
    const { left, top, width, height } = this.placement, room = this.#room;
    return [-left / width, -top / height, (room[0] - left) / width, (room[1] - top) / height].map(it => within(it, 0, 1));
  }

  pointOf(event) {
    const edges = this.#box.getBoundingClientRect();
    return [event.clientX - edges.left, event.clientY - edges.top];
  }

  /** Zoom so that what lies under a point of the box stays there. */
  zoomTo(zoom, point = this.#room.map(side => side / 2)) {
    const before = this.#sides;
    this.zoom = Math.max(zoom, 1);
    this.#centre = this.#sides.map((side, axis) => {
      const offset = point[axis] - this.#room[axis] / 2;
      return this.#centre[axis] + offset / before[axis] - offset / side;
    });
    this.#box.classList.toggle("zoomed", this.zoom > 1);
    this.panBy(0, 0);
  }

  panBy(...shift) {
    this.#centre = this.#sides.map((side, axis) => {
      const margin = Math.min(this.#room[axis] / 2 / side, 0.5);
      return within(this.#centre[axis] - shift[axis] / side, margin, 1 - margin);
    });
    this.#onView();
  }

  get #room() {
    return [this.#box.clientWidth || 1, this.#box.clientHeight || 1];  // A hidden box has no size.
  }

  get #sides() {
    return (this.size ?? this.#room).map(side => side * this.fit * this.zoom);
  }
}
