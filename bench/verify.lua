-- For wrk: checks every reply, and prints the totals as one line of JSON.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  expected = string.rep("x", tonumber(args[1]))
  wrong = 0
end

function response(status, headers, body)
  if status ~= 200 or body ~= expected then wrong = wrong + 1 end
end

function done(summary)
  local errors = summary.errors
  local faults = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do faults = faults + thread:get("wrong") end
  print(string.format('{"requests": %d, "faults": %d}', summary.requests, faults))
end
