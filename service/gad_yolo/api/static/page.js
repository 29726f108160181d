// Polls the service for its model, rate, latency and cameras, and asks for a key if it wants one.

import { call, pause, setKey } from "./api.js";
import { setUpFilters } from "./boxes.js";
import { followCameras, showCameras, showCamerasUnknown } from "./cameras.js";
import "./trial.js";

const POLL_SECONDS = 2;
const element = (id) => document.getElementById(id);
let before = null;

function showModel(model) {
  const name = `${model.name}:${model.version}`;
  if (element("model").textContent !== name) setUpFilters(model);
  element("model").textContent = name;
  const fallen = model.fallen_back_from.length ? " (fallen back)" : "";
  element("backend").textContent = `${model.backend} ${model.precision} on ${model.device}${fallen}`;
}

// Latency is the mean time of a frame, over all its stages, since the last poll.
function showMetrics(text) {
  const lines = text.split("\n");
  const total = (name) => lines
    .filter((line) => line.startsWith(`gad_yolo_${name}`))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  const now = { seconds: total("stage_duration_seconds_sum"), frames: total("frames_total") };
  const frames = now.frames - (before?.frames ?? 0);
  const seconds = now.seconds - (before?.seconds ?? 0);
  if (frames > 0) element("latency").textContent = `${((1000 * seconds) / frames).toFixed(0)} ms`;
  element("fps").textContent = total("fps").toFixed(1);
  before = now;
}

function showProblem(error) {
  const locked = error?.status === 401;
  const opening = locked && element("key-form").hidden;
  element("key-form").hidden = !locked;
  if (opening) element("key").focus();
  element("notice").hidden = !error || (locked && !sessionStorage.length);
  const cause = error?.status ? error.message : "The service does not answer.";
  element("notice").textContent = locked ? "That key is wrong." : cause;
}

async function poll() {
  try {
    showModel((await (await call("models")).json()).models[0]);
    for (const id of ["filters", "trial", "cameras"]) element(id).hidden = false;
    showCameras((await (await call("cameras")).json()).cameras);
    followCameras();
    showMetrics(await (await call("metrics")).text());
    showProblem(null);
  } catch (error) {
    showCamerasUnknown();
    showProblem(error);
  }
}

element("key-form").onsubmit = (event) => {
  event.preventDefault();
  setKey(element("key").value.trim());
  poll();
};

for (;;) {
  if (element("key-form").hidden) await poll();
  await pause(POLL_SECONDS);
}
