# Takes each of several paths in turn, for ever. The first time, each prints its own backtrace.
ROUNDS = 1500
STDOUT.sync = true

def trace
  p(caller_locations(1).map do |place|
    name = place.label.sub(/[A-Z]\w*[#.]/, "")
    [name, %w[each map loop].include?(name) ? 0 : place.lineno]
  end)
end

def plain(first) trace if first; i = ROUNDS; i -= 1 while i > 0 end
def calls_plain(first)
  plain(first)
end

def other(first) trace if first; i = ROUNDS; i -= 1 while i > 0 end
def calls_other(first)
  other(first)
end

def callback(first) trace if first; i = ROUNDS; i -= 1 while i > 0 end
def through_c(first)
  (1..1).map do
    callback(first)
  end
end

class Shop
  def serve(first)
    yield first
  end
end

def in_fiber(first) trace if first; i = ROUNDS; i -= 1 while i > 0 end
FIBER = Fiber.new do |first|
  while true
    in_fiber(first)
    first = Fiber.yield
  end
end

def deep(depth, first)
  return deep(depth - 1, first) if depth > 0
  trace if first; i = ROUNDS; i -= 1 while i > 0
end

def turn(shop, first)
  calls_plain(first)
  calls_other(first)
  through_c(first)
  shop.serve(first) { |is_first| trace if is_first; i = ROUNDS; i -= 1 while i > 0 }
  FIBER.resume(first)
  deep(40, first)
end

shop = Shop.new
first = true
while true
  turn(shop, first)
  puts if first
  first = false
end
