"""locks.py deadlock|lock: as in incidents.c."""

import os
import sys
import threading
import time

accounts, ledger = threading.Lock(), threading.Lock()


def take_both(first, second, both):
    with first:
        both.wait()
        with second:
            pass


def transfer(both):
    take_both(accounts, ledger, both)


def audit(both):
    take_both(ledger, accounts, both)


def rebuild_index(both):
    with accounts:
        both.wait()
        time.sleep(0.02)


def serve(both):
    for _ in range(20):
        both.wait()
        with accounts:
            pass
        both.wait()


is_deadlock = sys.argv[1] == "deadlock"
barrier = threading.Barrier(2 if is_deadlock else 4)
for body in (transfer, audit) if is_deadlock else (serve,) * 3:
    threading.Thread(target=body, args=(barrier,), daemon=True).start()
time.sleep(0.1)
print(os.getpid(), flush=True)
input()
for _ in range(0 if is_deadlock else 20):
    rebuild_index(barrier)
    barrier.wait()
print("done", flush=True)
input()
