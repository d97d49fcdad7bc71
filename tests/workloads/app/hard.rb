# hard.rb CASE: what is hard for a profiler that reads an interpreter's memory.
def used = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
def now = Process.clock_gettime(Process::CLOCK_REALTIME, :nanosecond)

def spin(seconds)
  finish = used + seconds
  nil while used < finish
end

def lines
  finish = used + 0.5
  while used < finish
    part = rand(5000..15000) # or the rounds could fall in with the samples
    thrice = 3 * part
    i = 0; i += 1 while i < thrice # three parts
    i = 0; i += 1 while i < part # one part
  end
end

def garbage
  kept = Array.new(200_000) { [] }
  finish = used + 0.4
  GC.start while kept && used < finish
end

def descend(levels) = levels == 0 ? spin(0.3) : descend(levels - 1)
def deep = descend(ARGV[1].to_i)

# Methods that differ in name alone, each freed soon after it has run.
def fresh
  (1000...3000).each do |number|
    eval("def made_#{number}; spin(0.0002); end", nil, "(made)")
    since = now
    send("made_#{number}")
    puts "made_#{number} #{since} #{now}"
    Object.remove_method("made_#{number}")
    GC.start(full_mark: false) if number % 10 == 0
    GC.compact if number % 500 == 0
  end
end

def sleep
  spin(0.1)
  Kernel.sleep(0.3)
end

spin(0.1)
send(ARGV[0])
$stdout.flush
exit!(0)
