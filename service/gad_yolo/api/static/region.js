// Draws a camera's `region` and `ignore` polygons, and gives their YAML.

import { paint } from "./boxes.js";

const part = (name) => document.getElementById(`editor-${name}`);
const [dialog, canvas] = [document.getElementById("editor"), part("picture")];
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const within = (value) => Math.round(1000 * Math.min(1, Math.max(0, value))) / 1000;
let camera, picture, cursor;
let polygons; // The region, then each ignored area.

export function editRegion(id, bitmap) {
  [camera, picture, cursor, polygons] = [id, bitmap, [0.5, 0.5], [[]]];
  dialog.showModal();
  redraw();
}

function yaml() {
  const closed = (points) => new Set(points.map(String)).size >= 3;
  const text = (points) => JSON.stringify(points).replaceAll(",", ", ");
  const ignored = polygons.slice(1).filter(closed);
  return [
    `  - id: ${JSON.stringify(camera)}`,
    ...(closed(polygons[0]) ? [`    region: ${text(polygons[0])}`] : []),
    ...(ignored.length ? ["    ignore:", ...ignored.map((points) => `      - ${text(points)}`)] : []),
  ].join("\n");
}

function redraw() {
  const [context, unit] = paint(canvas, picture);
  const place = ([x, y]) => [x * canvas.width, y * canvas.height];
  context.lineWidth = 2 * unit;
  polygons.forEach((points, index) => {
    context.strokeStyle = index ? "#ff5c5c" : "#3ddc97";
    context.fillStyle = `${context.strokeStyle}44`;
    context.beginPath();
    for (const [x, y] of points.map(place)) {
      context.lineTo(x, y);
      context.strokeRect(x - 3 * unit, y - 3 * unit, 6 * unit, 6 * unit);
    }
    context.closePath();
    context.fill();
    context.stroke();
  });
  const [x, y] = place(cursor);
  context.fillStyle = "white";
  context.fillRect(x - 10 * unit, y - unit, 20 * unit, 2 * unit);
  context.fillRect(x - unit, y - 10 * unit, 2 * unit, 20 * unit);
  part("yaml").value = yaml();
  part("status").textContent = polygons.length > 1 ? "Drawing an ignored area" : "Drawing the region";
}

function addCorner() {
  polygons.at(-1).push(cursor);
  redraw();
}

canvas.onclick = ({ offsetX, offsetY }) => {
  cursor = [offsetX / canvas.clientWidth, offsetY / canvas.clientHeight].map(within);
  addCorner();
};

canvas.onkeydown = (event) => {
  const move = MOVES[event.key];
  if (move) cursor = cursor.map((value, axis) => within(value + move[axis] * (event.shiftKey ? 0.1 : 0.01)));
  else if (event.key === "Enter" || event.key === " ") addCorner();
  else return;
  event.preventDefault();
  redraw();
};

part("ignore").onclick = () => {
  polygons.push([]);
  redraw();
  canvas.focus();
};

part("undo").onclick = () => {
  if (!polygons.at(-1).pop() && polygons.length > 1) polygons.pop();
  redraw();
};

part("copy").onclick = async () => {
  part("yaml").select();
  // Browsers offer the clipboard only on HTTPS and on localhost.
  const copied = await navigator.clipboard?.writeText(yaml()).then(() => true, () => false);
  part("status").textContent = copied ? "Copied" : "Selected: press Ctrl+C";
};

part("close").onclick = () => dialog.close();
