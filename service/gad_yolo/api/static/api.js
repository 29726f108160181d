// Calls to the service. The key lives in this tab alone, and travels only in a header.

const ROOT = new URL("..", import.meta.url);

export function setKey(key) {
  sessionStorage.setItem("gad-yolo-key", key);
}

export function keyHeaders() {
  const key = sessionStorage.getItem("gad-yolo-key");
  return key ? { Authorization: `Bearer ${key}` } : {};
}

export async function call(route, request = {}) {
  const reply = await fetch(new URL(route, ROOT), { ...request, headers: keyHeaders() });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({ error: { message: reply.statusText } }));
  throw Object.assign(new Error(error.message), { status: reply.status });
}

// EventSource cannot send a header, so the stream is read by hand.
export async function listen(route, handle) {
  const reader = (await call(route)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop();
    for (const match of events.map((event) => /^event: (.*)\ndata: (.*)$/s.exec(event))) {
      if (match) handle(match[1], JSON.parse(match[2]));
    }
  }
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
