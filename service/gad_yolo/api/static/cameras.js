// The grid of cameras. A picture is fetched only while its card is on screen.

import { call, listen, pause } from "./api.js";
import { draw, filters } from "./boxes.js";
import { editRegion } from "./region.js";

const KEPT_RESULTS = 30;
const REST_SECONDS = 0.25;
const cards = new Map();

class Card {
  results = new Map();

  constructor(id) {
    this.id = id;
    this.element = document.getElementById("camera").content.firstElementChild.cloneNode(true);
    this.part("h3").textContent = id;
    this.part("canvas").ariaLabel = `Camera ${id}`;
    this.part("button").onclick = () => editRegion(id, this.shown.bitmap);
    this.observer = new IntersectionObserver((seen) => (this.visible = seen.at(-1).isIntersecting));
    this.observer.observe(this.element);
    document.getElementById("grid").append(this.element);
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  update({ state, fps, error }) {
    this.element.dataset.state = this.part(".state").textContent = state;
    this.part(".rate").textContent = `${fps.toFixed(1)} frames/s`;
    this.part(".cause").textContent = state === "live" ? "" : (error ?? state);
    if (state !== "live") {
      // Old boxes must not pass for current ones, and a restarted camera counts from 1 again.
      this.shown = null;
      this.results.clear();
    }
    this.redraw();
  }

  // A picture is drawn with the result of the same sequence, so the boxes fit it.
  async add(result) {
    this.results.set(result.sequence, result);
    if (this.results.size > KEPT_RESULTS) this.results.delete(this.results.keys().next().value);
    if (this.busy || !this.visible || document.hidden) return;
    this.busy = true;
    try {
      const reply = await call(`cameras/${encodeURIComponent(this.id)}/frame`);
      const bitmap = await createImageBitmap(await reply.blob());
      const behind = this.results.get(Number(reply.headers.get("X-Sequence")));
      if (behind && this.element.dataset.state === "live") this.shown = { bitmap, result: behind };
      this.redraw();
    } catch {
      // The camera has just stopped being live, and its next state says so.
    }
    await pause(REST_SECONDS);
    this.busy = false;
  }

  redraw() {
    const { shown } = this;
    this.part("canvas").hidden = this.part("button").disabled = !shown;
    this.part(".counts").textContent = shown ? draw(this.part("canvas"), shown.bitmap, shown.result) : "";
  }

  remove() {
    this.observer.disconnect();
    this.element.remove();
    cards.delete(this.id);
  }
}

export function showCameras(cameras) {
  document.getElementById("no-cameras").hidden = cameras.length > 0;
  const listed = new Set(cameras.map((camera) => camera.id));
  for (const card of cards.values()) if (!listed.has(card.id)) card.remove();
  for (const camera of cameras) {
    if (!cards.has(camera.id)) cards.set(camera.id, new Card(camera.id));
    cards.get(camera.id).update(camera);
  }
}

export function showCamerasUnknown() {
  for (const card of cards.values()) card.update({ state: "unknown", fps: 0 });
}

let following = false;

export async function followCameras() {
  if (following || !cards.size) return;
  following = true;
  await listen("events", (kind, data) => {
    const card = cards.get(data.camera_id);
    if (kind === "state") card?.update(data);
    else card?.add(data);
  }).catch(() => {}); // The page's next poll reports the cause, and connects again.
  following = false;
}

filters.addEventListener("input", () => cards.forEach((card) => card.redraw()));
