-- Takes each of several paths in turn, for ever. The first time, each prints its own backtrace.
local ROUNDS = 3000
local resumer = ""

local function backtrace(from)
    local shown = {}
    for level = from + 1, math.huge do
        local frame = debug.getinfo(level, "nSl")
        if not frame or (frame.what == "C" and not frame.name) then break end
        local name = frame.what == "main" and "(main)" or frame.name or "(anonymous)"
        shown[#shown + 1] = ('["%s", %d]'):format(name, math.max(frame.currentline, 0))
    end
    return table.concat(shown, ", ")
end

local function trace() print("[" .. backtrace(2) .. resumer .. "]") end

local function plain(first) if first then trace() end for _ = 1, ROUNDS do end end
local function calls_plain(first)
    plain(first)
end

function other(first, ...) if first then trace() end for _ = 1, ROUNDS do end end
function calls_other(first)
    other(first, 1, 2)
end

local function callback(first) if first then trace() end for _ = 1, ROUNDS do end end
local function through_c(first)
    string.gsub("a", "a", function() callback(first) end)
end

local Shop = {}
function Shop:method(first) if first then trace() end for _ = 1, ROUNDS do end end
local shelf = setmetatable({}, {__index = function(_, first)
    if first then trace() end for _ = 1, ROUNDS do end
end})
function Shop.serve(first)
    Shop:method(first)
    pcall(function() local _ = shelf[first] end)
end

local function resumed(first) if first then trace() end for _ = 1, ROUNDS do end end
local worker = coroutine.create(function(first)
    while true do
        resumed(first)
        first = coroutine.yield()
    end
end)
local function resumes(first)
    if first then resumer = ', ["resume", 0], ' .. backtrace(1) end coroutine.resume(worker, first)
    resumer = ""
end

local function deep(depth, first)
    if depth > 0 then deep(depth - 1, first) return end
    if first then trace() end for _ = 1, ROUNDS do end
end

local first = true
while true do
    calls_plain(first)
    calls_other(first)
    through_c(first)
    Shop.serve(first)
    resumes(first)
    deep(40, first)
    if first then print() io.stdout:flush() end
    first = false
end
