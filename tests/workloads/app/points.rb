# points.rb SEED COUNT [threads|fork]: stops at random points, and prints its backtrace at each.
require "json"
require_relative "elsewhere"

def now(clock = Process::CLOCK_REALTIME) = Process.clock_gettime(clock, :nanosecond)

def point(chance)
  since = now
  frames = caller_locations(1).reverse.map { |at| [at.label, at.path, at.lineno] }
  finish = now(Process::CLOCK_THREAD_CPUTIME_ID) + 2_000_000
  # System calls that may block let go of the lock.
  releases = chance.rand < 0.5
  while now(Process::CLOCK_THREAD_CPUTIME_ID) < finish
    File.stat("/") if releases
  end
  tid = File.readlink("/proc/thread-self")[/\d+$/].to_i
  $stdout.syswrite(JSON.generate({tid: tid, since: since, until: now, frames: frames}) + "\n")
end

def go_on(chance, depth)
  return point(chance) if depth == 0
  send(WAYS.sample(random: chance), chance, depth - 1)
  0
end

module Shop
  class Cart
    def initialize(chance, depth)
      @then = [chance, depth]
    end

    def price
      "a" =~ /a/
      1.times do
        [1].each { go_on(*@then) }
      end
    end

    def self.fill(chance, depth) = new(chance, depth).price

    define_method(:defined) { |chance, depth| go_on(chance, depth) }
  end
end

def by_method(chance, depth) = Shop::Cart.fill(chance, depth)
def by_defined(chance, depth) = Shop::Cart.new(chance, depth).defined(chance, depth)
def by_other_file(chance, depth) = Elsewhere.go_on { go_on(chance, depth) }
def by_long_function(chance, depth) = send("long_#{LONG.sample(random: chance)}", chance, depth)

def by_qsort(chance, depth)
  [1, 2].sort { go_on(chance, depth) && 0 }
end

def by_enumerator(chance, depth)
  [1].each_with_index.map { go_on(chance, depth) }
end

def by_fiber(chance, depth)
  Fiber.new { go_on(chance, depth) }.resume
end

def größe_一(chance, depth)
  raise KeyError
rescue KeyError
  go_on(chance, depth)
end

LONG = [1, 30, 400].each do |lines|
  filler = (0...lines).map { |n| "x = depth + #{n}\n" + "\n" * (n % 7 * 40) }.join
  eval("def long_#{lines}(chance, depth)\n#{filler}go_on(chance, depth)\n#{filler}end", nil, "(made)")
end
WAYS = %i[go_on by_method by_defined by_other_file by_long_function by_qsort by_enumerator by_fiber größe_一]

def run(seed, count)
  chance = Random.new(seed)
  count.times { go_on(chance, chance.rand(9)) }
end

seed, count = ARGV.map(&:to_i)
(1..100_000).sum { |n| n } while $stdout.syswrite("ready\n") && $stdin.gets.strip != ""
case ARGV[2]
when "threads"
  threads = (0..2).map { |n| Thread.new { run(seed + n, count / 4) } }
  run(seed + 3, count / 4)
  threads.each(&:join)
when "fork"
  Process.wait(fork { run(seed, count) })
else
  run(seed, count)
end
