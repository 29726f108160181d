// One dropped image and its boxes.

import { call } from "./api.js";
import { draw, filters, lowestThreshold } from "./boxes.js";
import { editRegion } from "./region.js";

const [input, tiles, picture, summary, region] = ["file", "tiles", "picture", "summary", "trial-region"]
  .map((id) => document.getElementById(id));
let chosen, shown, attempt = 0;

function redraw() {
  if (!shown) return;
  const [result] = shown.reply.results;
  const time = Object.values(shown.reply.timing_ms).reduce((sum, stage) => sum + stage);
  const words = draw(picture, shown.bitmap, result);
  summary.textContent = `${words} (${result.width}×${result.height}, ${time.toFixed(0)} ms)`;
}

// The service reads some formats that a browser cannot show. Their boxes go on a blank.
function blank({ width, height }) {
  const scale = 1000 / Math.max(width, height);
  const canvas = new OffscreenCanvas(Math.ceil(width * scale), Math.ceil(height * scale));
  canvas.getContext("2d").fillRect(0, 0, canvas.width, canvas.height);
  return canvas;
}

async function detect(file) {
  if (!file) return;
  const mine = ++attempt;
  [chosen, shown, picture.hidden, region.hidden] = [file, null, true, true];
  summary.textContent = "Detecting…";
  try {
    const route = `detect?confidence=${lowestThreshold}&tiles=${tiles.checked ? "auto" : "off"}`;
    const reply = await (await call(route, { method: "POST", body: file })).json();
    const bitmap = await createImageBitmap(file).catch(() => blank(reply.results[0]));
    if (mine !== attempt) return;
    [shown, region.hidden] = [{ reply, bitmap }, false];
    redraw();
  } catch (error) {
    if (mine === attempt) summary.textContent = `${file.name}: ${error.message}`;
  }
}

input.onchange = () => detect(input.files[0]);
tiles.onchange = () => detect(chosen);
region.onclick = () => editRegion("my-camera", shown.bitmap);
filters.addEventListener("input", redraw);
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  detect(event.dataTransfer.files[0]);
});
