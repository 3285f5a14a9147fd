// The open burst's picture: drawing it, zooming, and showing progress or an error over it.

import { byId, setText } from "./dom.js";
import { Layers } from "./layers.js";
import { onChange, refreshSoon, state } from "./state.js";
import { Viewer, within } from "./viewer.js";

const MOST_ZOOM = 16, ZOOM_STEP = Math.SQRT2, WHEEL_PX_PER_DOUBLING = 300;
const PROGRESS_AFTER_MS = 250;
const stage = byId("stage"), box = byId("compare");

/** Sends "merged" when a whole picture of new merging has arrived. */
export const arrivals = new EventTarget();
export const layers = new Layers(update);
export const viewer = new Viewer(box, byId("divide"), viewChanged);
let scale = 1, busySince = null, frame = null, lastMerge = null;

/** The screen's pixels for each of the result's. */
const magnification = () => viewer.fit * viewer.zoom;

export function showBurst(path, standIn) {
  viewer.size = null;
  Object.assign(byId("stand-in"), { hidden: true }, standIn && { src: standIn });
  layers.open(path);
  viewer.zoomTo(1);
}

export function showScale(value) {
  if (value == scale) return;
  scale = value;
  resize();
}

export function showMode(mode) {
  stage.dataset.mode = mode;
  layers.showMode(mode);
}

export function magnify(wanted, point) {
  if (viewer.size) viewer.zoomTo(Math.min(wanted, MOST_ZOOM) / viewer.fit, point);
}

/** Go to the next of the steps that include 50%, 100% and 200%. */
export function zoomStep(direction) {
  const steps = Math.log(magnification()) / Math.log(ZOOM_STEP);
  magnify(ZOOM_STEP ** (direction * Math.floor(direction * steps + 1.01)));
}

export const toggleZoom = point => magnify(viewer.zoom > 1 ? 0 : viewer.fit < 1 ? 1 : 2, point);

function resize() {
  viewer.size = layers.pictures.get("after")?.size.map(side => side * scale / devicePixelRatio) ?? null;
  viewer.panBy(0, 0);
}

function viewChanged() {
  setText(byId("zoom"), viewer.size ? `${Math.round(100 * magnification())}%` : "");
  if (viewer.size) layers.lookAt(viewer.view, magnification() * scale, scale);
  frame ??= requestAnimationFrame(draw);
}

function update(arrived) {
  if (arrived == "after") {
    resize();
    const { merge } = layers.pictures.get("after");
    if (merge != lastMerge) arrivals.dispatchEvent(new Event("merged"));
    lastMerge = merge;
  }
  if (layers.isBusy && !state.isDeveloping) refreshSoon(PROGRESS_AFTER_MS);
  state.isDeveloping = layers.isBusy;
  if (layers.isBusy) stage.ariaBusy = true;  // It ends only once the last picture is drawn.
  busySince = layers.isBusy ? (arrived ? null : busySince) ?? performance.now() : null;
  frame ??= requestAnimationFrame(draw);
}

function draw() {
  frame = null;
  const isMoved = stage.dataset.mode == "moved";
  paint(byId("after"), isMoved ? ["after", "after-detail", "moved"] : ["after", "after-detail"]);
  if (stage.dataset.mode == "compare") paint(byId("before"), ["before", "before-detail"]);
  stage.classList.toggle("ready", layers.pictures.has("after"));
  stage.ariaBusy = layers.isBusy;
  byId("stage-error").hidden = !layers.error;
  setText(byId("stage-error").querySelector("p"), layers.error ?? "");
  showProgress();
}

function paint(canvas, names) {
  const [width, height] = [box.clientWidth, box.clientHeight].map(side => Math.round(side * devicePixelRatio));
  if (canvas.width != width || canvas.height != height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d"), place = viewer.placement;
  const [left, top] = [place.left, place.top].map(edge => Math.round(edge * devicePixelRatio));
  const sides = [place.width, place.height].map(side => side * devicePixelRatio);
  context.clearRect(0, 0, width, height);
  for (const name of names.filter(it => layers.pictures.has(it))) {
    const { bitmap, view, part } = layers.pictures.get(name);
    const [x0, y0, x1, y1] = view.map((share, side) => Math.round(share * sides[side % 2]));
    const area = [left + x0, top + y0, x1 - x0, y1 - y0];
    if (name == "moved") greyOut(context, area);
    const showsPixels = part?.reduction <= 1 && magnification() > 1.99;
    context.imageSmoothingEnabled = !showsPixels;
    context.imageSmoothingQuality = area[2] < bitmap.width / 2 ? "medium" : "low";
    context.drawImage(bitmap, ...area);
  }
}

function greyOut(context, area) {
  context.globalCompositeOperation = "saturation";
  context.fillRect(...area);
  context.globalCompositeOperation = "source-over";
}

function showProgress() {
  const tag = byId("stage-progress"), work = state.status?.developing;
  tag.hidden = busySince == null || performance.now() - busySince < PROGRESS_AFTER_MS;
  setText(tag.firstChild, `${work?.words ?? "Merging"}…`);
  tag.lastChild.value = work?.share ?? 0;
}

onChange(showProgress);
byId("stand-in").onload = event => { event.target.hidden = false; };
byId("stage-error").querySelector("button").onclick = () => layers.edited("merge");
box.ondblclick = event => toggleZoom(viewer.pointOf(event));
box.addEventListener("wheel", event => {
  event.preventDefault();
  magnify(magnification() * 2 ** within(-event.deltaY / WHEEL_PX_PER_DOUBLING, -1, 1), viewer.pointOf(event));
}, { passive: false });
addEventListener("resize", resize);  // The window may have gone to a screen with other pixels.
