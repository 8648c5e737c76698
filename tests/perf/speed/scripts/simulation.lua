-- A town's deliveries: shortest paths with a heap, then vans that move under simple physics.
local seed = 7
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 65536 % limit + 1
end

local Heap = {}
Heap.__index = Heap

function Heap.new() return setmetatable({size = 0, keys = {}, items = {}}, Heap) end

function Heap:push(key, item)
  local keys, items, i = self.keys, self.items, self.size + 1
  self.size = i
  while i > 1 and keys[i // 2] > key do
    keys[i], items[i], i = keys[i // 2], items[i // 2], i // 2
  end
  keys[i], items[i] = key, item
end

function Heap:pop()
  local keys, items, size = self.keys, self.items, self.size - 1
  local least, found, key, item, i = keys[1], items[1], keys[size + 1], items[size + 1], 1
  self.size = size
  while 2 * i <= size do
    local child = 2 * i
    if child < size and keys[child + 1] < keys[child] then child = child + 1 end
    if keys[child] >= key then break end
    keys[i], items[i], i = keys[child], items[child], child
  end
  keys[i], items[i] = key, item
  return least, found
end

local side, roads = 30, {}
for place = 1, side * side do
  roads[place] = {}
  for _, step in ipairs({1, -1, side, -side}) do
    local to = place + step
    if to >= 1 and to <= side * side then table.insert(roads[place], {to = to, time = random(9)}) end
  end
end

local function travel_times(start)
  local times, queue = {[start] = 0}, Heap.new()
  queue:push(0, start)
  while queue.size > 0 do
    local time, place = queue:pop()
    for _, road in ipairs(roads[place]) do
      if time + road.time < (times[road.to] or math.huge) then
        times[road.to] = time + road.time
        queue:push(time + road.time, road.to)
      end
    end
  end
  return times
end

local vans = {}
for i = 1, 12 do
  local times = travel_times(random(side * side))
  table.sort(times)
  emit(times[#times // 2], times[#times])
  vans[i] = {x = random(100) + 0.5, y = random(100) + 0.5, vx = 0.0, vy = 0.0, name = "van " .. i}
end

for _ = 1, 200 do
  for _, van in ipairs(vans) do
    for _, other in ipairs(vans) do
      local dx, dy = other.x - van.x, other.y - van.y
      local distance = math.sqrt(dx * dx + dy * dy) + 1
      local pull = (distance - 20) / distance * 0.001
      van.vx, van.vy = van.vx + dx * pull, van.vy + dy * pull
    end
    van.x, van.y = van.x + van.vx, van.y + van.vy
  end
end
for _, van in ipairs(vans) do emit(("%s %.6f %.6f"):format(van.name, van.x, van.y)) end
