"""Runs in gdb: steps through one round, and prints the time and the chain at each instruction."""

import json
import time

import gdb


def chain():
    frame, exact = gdb.newest_frame(), True
    while frame:
        # The other kinds are made up from debug information, and are not on the stack.
        if frame.type() in (gdb.NORMAL_FRAME, gdb.SIGTRAMP_FRAME):
            trampoline = frame.type() == gdb.SIGTRAMP_FRAME
            yield frame.pc() - (not exact and not trampoline)
            exact = trampoline
        frame = frame.older()


def run(*commands):
    for command in commands:
        gdb.execute(command, to_string=True)


# stepi enters a handler only if its signal stops the program.
run(
    "set backtrace past-main",
    "set backtrace past-entry",
    "handle SIGUSR1 SIGUSR2 nostop pass",
    "tbreak *one_round",
    "continue",
    "handle SIGUSR1 SIGUSR2 stop pass",
)
start = gdb.newest_frame().pc()
stops = []
while not stops or stops[-1][1][0] != start:
    # Step first: at the breakpoint, gdb moved the program counter after the sample was taken.
    run("stepi")
    addresses = list(chain())
    stops.append((time.time_ns(), addresses))

# gcc's CFI for a realigned frame is wrong once %rbp is popped, which misleads gdb. The callers are
# the same as at that pop.
disassemble = gdb.newest_frame().architecture().disassemble
for (_, pop), (_, before), (_, after) in zip(stops, stops[1:], stops[2:]):
    first, second = (disassemble(addresses[0])[0]["asm"] for addresses in (before, after))
    if first.startswith("lea") and first.endswith("(%r10),%rsp") and second.startswith("ret"):
        before[1:] = after[1:] = pop[1:]

for stop in stops:
    print("stop", json.dumps(stop))
run("kill")
