-- Arguments: a file of raw requests separated by NUL, a file of their numbers in the order to send them
-- (or "-" for the order of the file), the place in that order to begin at, and texts that every reply must hold.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  requests, order, expected, position, wrong = {}, {}, {}, tonumber(args[3]), 0
  for raw in io.open(args[1], "rb"):read("*a"):gmatch("[^%z]+") do table.insert(requests, raw) end
  if args[2] == "-" then
    for number = 1, #requests do order[number] = number end
  else
    for line in io.lines(args[2]) do table.insert(order, tonumber(line)) end
  end
  for index = 4, #args do table.insert(expected, args[index]) end
end

function request()
  position = position % #order + 1
  return requests[order[position]]
end

function response(status, headers, body)
  local right = status == 200
  for _, text in ipairs(expected) do right = right and body:find(text, 1, true) end
  if not right then wrong = wrong + 1 end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"requests": %d, "seconds": %f, "p99": %f, "wrong": %d}\n', summary.requests,
    summary.duration / 1e6, latency:percentile(99) / 1e3,
    threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout))
end
