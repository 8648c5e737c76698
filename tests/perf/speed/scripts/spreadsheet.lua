-- A spreadsheet: formulas are split by patterns, compiled to closures, and recalculated.
local seed = 2024
local function random(limit)
  seed = (seed * 48271) % 2147483647
  return seed % limit + 1
end

local columns, rows, cells, values = 8, 40, {}, {}
local function name(column, row) return string.char(64 + column) .. row end

local function value_of(cell)
  local value = values[cell]
  if not value then
    value = cells[cell]() % 1009
    values[cell] = value
  end
  return value
end

local operators = {
  ["+"] = {1, function(a, b) return function() return a() + b() end end},
  ["-"] = {1, function(a, b) return function() return a() - b() end end},
  ["*"] = {2, function(a, b) return function() return a() * b() end end},
  ["/"] = {2, function(a, b) return function() return a() / (math.abs(b()) + 1) end end},
}

local function compile(formula)
  local tokens, at = {}, 0
  for token in formula:gmatch("%S+") do tokens[#tokens + 1] = token end
  local function expression(level)
    at = at + 1
    local token, left = tokens[at], nil
    if token == "(" then
      left = expression(1)
      at = at + 1
    elseif token:match("^%u%d+$") then
      left = function() return value_of(token) end
    else
      local number = tonumber(token)
      left = function() return number end
    end
    while operators[tokens[at + 1]] and operators[tokens[at + 1]][1] >= level do
      at = at + 1
      local operator = operators[tokens[at]]
      left = operator[2](left, expression(operator[1] + 1))
    end
    return left
  end
  return expression(1)
end

local function invent(row, depth)
  if depth == 0 then
    return random(4) > 1 and name(random(columns), random(row - 1)) or tostring(random(99))
  end
  local pick = random(4)
  local text = invent(row, depth - 1) .. " " .. ("+-*/"):sub(pick, pick) .. " " .. invent(row, 0)
  return random(3) == 1 and "( " .. text .. " )" or text
end

for row = 1, rows do
  for column = 1, columns do
    cells[name(column, row)] = compile(row == 1 and "1" or invent(row, random(6)))
  end
end

for _ = 1, 60 do
  cells[name(random(columns), 1)], values = compile(tostring(random(500))), {}
  local totals = {}
  for column = 1, columns do
    local total = 0
    for row = rows // 2, rows do total = total + value_of(name(column, row)) end
    totals[column] = math.floor(total)
  end
  table.sort(totals, function(a, b) return a > b end)
  emit((table.concat(totals, ","):gsub("(%d)(%d%d%d)%f[%D]", "%1 %2")))
end
