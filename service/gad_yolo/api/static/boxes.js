// The threshold and class filters, and drawing what passes them.

const COLOURS = ["#ffd166", "#3ddc97", "#4cc9f0", "#ff7eb6", "#ff9f43", "#b79cff", "#c6f432", "#f8f9fa"];
const LONGEST_SIDE = 1920;
const threshold = document.getElementById("threshold");
const hiddenLabels = new Set();

export const filters = document.getElementById("filters");
export const lowestThreshold = threshold.min;

export function setUpFilters(model) {
  threshold.value = model.confidence;
  hiddenLabels.clear();
  const toggles = model.classes.map((name, index) => {
    const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: true });
    box.oninput = () => (box.checked ? hiddenLabels.delete(name) : hiddenLabels.add(name));
    const label = document.createElement("label");
    label.style.setProperty("--colour", COLOURS[index % COLOURS.length]);
    label.append(box, name);
    return label;
  });
  document.getElementById("classes").replaceChildren(...toggles);
  filters.dispatchEvent(new Event("input"));
}

filters.addEventListener("input", () => {
  document.getElementById("threshold-value").value = Number(threshold.value).toFixed(2);
});

// Draws the picture, and returns the context and the canvas pixels in one CSS pixel.
export function paint(canvas, bitmap) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  canvas.width = bitmap.width * scale;
  canvas.height = bitmap.height * scale;
  canvas.hidden = false;
  const context = canvas.getContext("2d");
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return [context, canvas.width / (canvas.clientWidth || canvas.width)];
}

// Returns what it drew, in words.
export function draw(canvas, bitmap, result) {
  const [context, unit] = paint(canvas, bitmap);
  const counts = new Map();
  context.lineWidth = 1.5 * unit;
  context.font = `${11 * unit}px system-ui, sans-serif`;
  for (const { label, class_id, confidence, box } of result.detections.toReversed()) {
    if (confidence < Number(threshold.value) || hiddenLabels.has(label)) continue;
    counts.set(label, (counts.get(label) ?? 0) + 1);
    const [x1, y1, x2, y2] = box.map((value) => (value * canvas.width) / result.width);
    context.strokeStyle = context.fillStyle = COLOURS[class_id % COLOURS.length];
    context.strokeRect(x1, y1, x2 - x1, y2 - y1);
    const caption = `${label} ${confidence.toFixed(2)}`;
    const width = context.measureText(caption).width + 4 * unit;
    if (width > 1.5 * (x2 - x1)) continue;
    const top = Math.max(0, y1 - 14 * unit);
    context.fillRect(x1, top, width, 14 * unit);
    context.fillStyle = "black";
    context.fillText(caption, x1 + 2 * unit, top + 11 * unit);
  }
  const words = [...counts].sort((a, b) => b[1] - a[1]).map(([label, n]) => `${label}: ${n}`);
  return words.join(", ") || "nothing found";
}
