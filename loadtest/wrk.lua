-- Posts the files named after `--` in rotation, and prints the figures as one line of JSON.
-- The key is read here, since other users of the machine can see a command's arguments.
local requests, sent, key = {}, 0, os.getenv("GAD_YOLO_API_KEY")
wrk.headers["Content-Type"] = "image/jpeg"
wrk.headers["Authorization"] = key and "Bearer " .. key

function init(paths)
  for index, path in ipairs(paths) do
    requests[index] = wrk.format("POST", nil, nil, assert(io.open(path, "rb")):read("*a"))
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format('{"rate": %f, "median_ms": %f, "failed": %d}\n',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
