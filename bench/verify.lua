-- For wrk: checks every reply against the file args[1], and keeps the count of replies in the file args[2].
local ffi = require("ffi")
ffi.cdef [[
  int open(const char *path, int flags, ...);
  void *mmap(void *address, size_t size, int protection, int flags, int file, long offset);
]]
local O_RDWR, PROT_READ_WRITE, MAP_SHARED = 2, 3, 1
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  expected = assert(io.open(args[1], "rb")):read("*a")
  count = ffi.cast("uint64_t *", ffi.C.mmap(nil, 8, PROT_READ_WRITE, MAP_SHARED, ffi.C.open(args[2], O_RDWR), 0))
  wrong = 0
end

function response(status, headers, body)
  if status ~= 200 or body ~= expected then wrong = wrong + 1 end
  count[0] = count[0] + 1
end

function done(summary)
  local errors = summary.errors
  local faults = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do faults = faults + thread:get("wrong") end
  print(string.format('{"requests": %d, "faults": %d}', summary.requests, faults))
end
