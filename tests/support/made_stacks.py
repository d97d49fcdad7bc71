"""Real recordings with stacks of a test's own, for the readers: several languages in exact shares,
and depths and faults that no workload gives on demand."""

import collections
import contextlib
import itertools
import sqlite3

from support.fleet import local_client
from support.harness import build

Frame = collections.namedtuple("Frame", "function module kind runtime line", defaults=(None, None))
CUTS = {"stack-copy": 1, "copy-budget": 9, "ring-full": 10, "app-frames": 11}
SEGMENT_IDS = 100000


def native(function, module="libc.so.6", runtime=None):
    return Frame(function, module, "file", runtime)


def source(function, path, line=None, language="python"):
    return Frame(function, path, "source", language, line)


def interpreter(function):
    return native(function, "python3", "python")


CART, TAX = "/srv/shop/cart.py", "/srv/a/very/long/way/down/among/the/site-packages/tax/cart.py"
START = [native("_start", "python3", "python"), interpreter("Py_RunMain")]
EVAL = interpreter("_PyEval_EvalFrameDefault")
MAIN = [*START, source("<module>", "/srv/shop/main.py", 3), EVAL]
JIT = Frame(None, "[jit]", "anonymous")
RUBY = native("vm_exec", "libruby.so", "ruby")
# Stacks from the outermost frame, each with its number of samples and perhaps why it is cut.
SHOP = [
    ([*MAIN, source("Cart.price", CART, 2), EVAL], 30),
    ([*MAIN, source("Cart.price", CART, 3), EVAL, interpreter("list_sort")], 20),
    ([*MAIN, source("Cart.price", TAX, 7), EVAL, JIT], 15),
    ([*MAIN, source("pack", CART, 6), EVAL, native("deflate", "libz.so"), native("memcpy")], 10),
    ([*MAIN, native("read"), Frame("ksys_read", "[kernel]", "kernel")], 8),
    ([*MAIN, source("[garbage collection]", "[python]"), interpreter("gc_collect")], 7),
    ([*START, interpreter("Py_Initialize")], 5),
    (
        [
            source("Cart#price", "/srv/cart.rb", 4, "ruby"),
            RUBY,
            source("Array#sum", "[ruby]", None, "ruby"),
            RUBY,
        ],
        3,
    ),
    ([source("Shop\\total", "/srv/a;<b>.php", 9, "php")], 2),
]


def without_application(stacks):
    """As a recording with --no-runtime-frames would have them."""
    kept = (([each for each in frames if each.kind != "source"], n) for frames, n in stacks)
    return [(frames, count) for frames, count in kept if frames]


def deep(depth):
    """A stack of that many frames, in which no function calls itself directly."""
    cycle = itertools.cycle([source("down", CART, 10), EVAL, source("again", CART, 14), EVAL])
    return [*START, *itertools.islice(cycle, depth - len(START) - 1), native("bottom")]


class _Segment:
    """Writes rows as the daemon does: a stack borrows the callers that the last one had too."""

    def __init__(self, db, recording):
        self.db, self.recording = db, recording
        self.first_id = recording * SEGMENT_IDS
        self.ids = itertools.count(self.first_id)
        self.known = {}
        self.callers, self.listed_by = [], []  # the last stack's, and the rows that list them

    def _row(self, table, *values):
        if (table, values) not in self.known:
            self.known[table, values] = new = next(self.ids)
            self.db.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(values)})", (new, *values))
        return self.known[table, values]

    def _frame(self, frame):
        if frame not in self.known:
            module = frame.kind, frame.module, frame.module, None, None, None, self.first_id
            self.known[frame] = self._row(
                "frame",
                self._row("module", self.recording, *module, frame.runtime, None, None),
                frame.line or (0 if frame.kind == "source" else 16 * len(self.known)),
                frame.function and self._row("symbol", frame.function),
                frame.line and self._row("symbol", frame.module),
                frame.line,
                None,
                0,
                None,
            )
        return self.known[frame]

    def stack(self, frames, cut=None):
        for frame in set(frames) - self.known.keys():
            self._frame(frame)
        *callers, leaf = map(self.known.get, frames)
        theirs = self.callers
        shared = min(len(callers), len(theirs))
        while callers[:shared] != theirs[:shared]:
            shared -= 1
        rest = ",".join(map(str, callers[shared:])) or None
        base = self.listed_by[shared - 1] if shared else None
        new = self._row("stack", leaf, CUTS.get(cut, 0), base, shared, rest)
        self.callers = callers
        self.listed_by[shared:] = (len(callers) - shared) * [new]
        return new


def _fill(db, recording, stacks):
    [(channel, task, began, ended)] = db.execute(
        """SELECT c.id, max(t.id), r.started_ns, r.stopped_ns FROM recording r
           JOIN channel c ON c.recording_id = r.id JOIN process p ON p.recording_id = r.id
           JOIN task t ON t.process_id = p.id WHERE r.id = ?""",
        [recording],
    )
    segment = _Segment(db, recording)
    ids = [each for frames, n, *cut in stacks for each in n * [segment.stack(frames, *cut)]]
    db.executemany(
        "INSERT INTO sample VALUES (?, ?, 0, ?, ?, NULL)",
        ((channel, began + 1000 * at, task, stack) for at, stack in enumerate(ids, 1)),
    )
    db.execute(
        "INSERT INTO segment VALUES (?, ?, ?, ?, ?, 1 << 62, 0, NULL)",
        (segment.first_id, next(segment.ids), recording, began, ended),
    )
    db.execute(
        "UPDATE recording SET samples = ?1, taken = ?1, lost = 0, notices = '[]' WHERE id = ?2",
        (len(ids), recording),
    )


def recordings_of(**stacks_by_name):
    """A client on a file with a recording of each name, whose one thread is called `ratio`."""
    client = local_client()
    for name in stacks_by_name:
        client.record("--name", name, "--", build("ratio.c"), 5)
    with contextlib.closing(sqlite3.connect(client.db)) as db, db:
        for table in "sample stack frame symbol segment mapping module loss".split():
            db.execute(f"DELETE FROM {table}")
        for recording, stacks in enumerate(stacks_by_name.values(), 1):
            _fill(db, recording, stacks)
    return client
