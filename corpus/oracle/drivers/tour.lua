-- Much of an interpreter: metamethods, errors, coroutines, and loops that are hot enough to compile.
local Point = {}
Point.__index = Point
Point.__add = function(a, b) return setmetatable({x = a.x + b.x}, Point) end
Point.__concat = function(a, b) return tostring(a.x) .. b end
Point.__lt = function(a, b) return a.x < b.x end

local function numbers(limit, ...)
  for i = 1, limit do coroutine.yield(i, select("#", ...), ...) end
  error({code = limit})
end

local points, total = {}, 0
for i = 1, 300 do
  points[i] = setmetatable({x = math.floor(math.sin(i) * 1e3) % 97 + i ^ 0.5}, Point)
  total = total + bit.bxor(bit.rol(i, 5), #string.format("%5.2f %q", i / 7, "row"))
end
table.sort(points)
local next_number = coroutine.wrap(numbers)
print(next_number(2, "a"), next_number(), pcall(next_number))
print(xpcall(function() return points[1].y.z end, debug.traceback))
for word in ("frames and rows"):gsub("%a+", string.upper):gmatch("%S+") do total = total + word:byte() end
for key, value in pairs(points[2]) do print(key, value, (points[1] + points[3]) .. total) end
collectgarbage()

local ffi = require("ffi")
ffi.cdef("void qsort(void*, size_t, size_t, int (*)(const int*, const int*));")
ffi.C.qsort(ffi.new("int[4]", 3, 1, 4, 1), 4, 4, function(a, b) return a[0] - b[0] end)
