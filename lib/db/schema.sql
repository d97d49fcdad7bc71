-- The format of the database. The views at the end are public, the tables are not.
-- docs/database.md explains both.

CREATE TABLE recording (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    target TEXT NOT NULL,
    owner_uid INTEGER NOT NULL,
    started_ns INTEGER NOT NULL,
    stopped_ns INTEGER,
    updated_ns INTEGER NOT NULL,
    taken INTEGER NOT NULL DEFAULT 0,
    samples INTEGER NOT NULL DEFAULT 0,
    lost INTEGER NOT NULL DEFAULT 0,
    truncated INTEGER NOT NULL DEFAULT 0,
    call_graph TEXT,
    stack_bytes INTEGER,
    tracking TEXT,
    end_reason TEXT,
    labels TEXT NOT NULL DEFAULT '{}',
    notices TEXT NOT NULL DEFAULT '[]',
    interval_ns INTEGER NOT NULL DEFAULT 0,   -- between a counter's readings
    is_confined INTEGER NOT NULL DEFAULT 0,   -- made under allow_users
    bytes INTEGER NOT NULL DEFAULT 0,         -- an estimate, for quotas
    expired INTEGER NOT NULL DEFAULT 0,
    expired_lost INTEGER NOT NULL DEFAULT 0,
    expired_ns INTEGER,
    request BLOB,                             -- if it is persistent, the Start message
    key INTEGER NOT NULL DEFAULT (random())   -- tells it from those of other databases
);

-- One event of one recording.
CREATE TABLE channel (
    id INTEGER PRIMARY KEY,
    recording_id INTEGER NOT NULL,
    event TEXT NOT NULL,
    unit TEXT NOT NULL,
    frequency INTEGER,
    period INTEGER,
    total INTEGER NOT NULL DEFAULT 0 -- of all weights or counts so far, the expired ones too
);
CREATE INDEX channel_by_recording ON channel (recording_id);

-- In this table and the next, used_ns is set where rows may refer to one after its ended_ns, or
-- where its end will never be known. It expires by that.
CREATE TABLE process (
    id INTEGER PRIMARY KEY,
    recording_id INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    parent_id INTEGER,
    previous_id INTEGER,
    origin TEXT NOT NULL,
    comm TEXT NOT NULL,
    exe TEXT,
    args TEXT,
    uid INTEGER,
    cgroup TEXT,
    started_ns INTEGER,
    ended_ns INTEGER,
    exit_code INTEGER,
    used_ns INTEGER
);
CREATE INDEX process_by_recording ON process (recording_id, coalesce(used_ns, ended_ns));

CREATE TABLE thread (
    id INTEGER PRIMARY KEY,
    process_id INTEGER NOT NULL,
    tid INTEGER NOT NULL,
    comm TEXT NOT NULL,
    started_ns INTEGER,
    ended_ns INTEGER,
    used_ns INTEGER
);
CREATE INDEX thread_by_process ON thread (process_id, coalesce(used_ns, ended_ns));

-- A thread under one of its names. used_ns is set once a thread that lives on has left the name.
CREATE TABLE task (
    id INTEGER PRIMARY KEY,
    process_id INTEGER NOT NULL,
    thread_id INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    tid INTEGER NOT NULL,
    comm TEXT NOT NULL,
    used_ns INTEGER
);
CREATE INDEX task_by_process ON task (process_id, thread_id);
CREATE INDEX task_by_use ON task (process_id, used_ns) WHERE used_ns IS NOT NULL;

CREATE TABLE module (
    id INTEGER PRIMARY KEY,
    recording_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    path TEXT NOT NULL,
    build_id TEXT,
    size INTEGER,
    mtime_ns INTEGER,
    segment_id INTEGER NOT NULL -- the only one whose frames use it; mappings can outlive that
);
CREATE INDEX module_by_recording ON module (recording_id, segment_id);

CREATE TABLE mapping (
    process_id INTEGER NOT NULL,
    start_addr INTEGER NOT NULL,
    mapped_ns INTEGER NOT NULL,
    size INTEGER NOT NULL,
    file_offset INTEGER NOT NULL,
    module_id INTEGER NOT NULL,
    PRIMARY KEY (process_id, start_addr, mapped_ns)
) WITHOUT ROWID;

-- A stretch of one recording. It owns the ids first_id to last_id in stack, frame and symbol, which
-- only its own samples use, so that it expires by range deletes.
CREATE TABLE segment (
    first_id INTEGER PRIMARY KEY,
    last_id INTEGER NOT NULL,
    recording_id INTEGER NOT NULL,
    first_ns INTEGER NOT NULL,
    last_ns INTEGER NOT NULL,
    last_process_id INTEGER NOT NULL, -- no later process maps its modules
    is_supplement INTEGER NOT NULL,   -- it holds names for the frames of earlier segments
    pending_boot TEXT                 -- while names are awaited, the kernel's boot id
);
CREATE INDEX segment_by_recording ON segment (recording_id);

-- Names of functions and of source files.
CREATE TABLE symbol (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL
);

-- An address in a module. Where code was inlined, outer_id leads to the function around it.
CREATE TABLE frame (
    id INTEGER PRIMARY KEY,
    module_id INTEGER NOT NULL,
    address INTEGER NOT NULL,
    function_id INTEGER,
    source_id INTEGER,
    line INTEGER,
    outer_id INTEGER,
    is_outer INTEGER NOT NULL
);

-- From the outermost frame: the first `shared` frames of stack base_id, then `callers` (frame ids
-- with commas between them), then the leaf. `cut` is 0 for a whole stack.
CREATE TABLE stack (
    id INTEGER PRIMARY KEY,
    leaf_id INTEGER NOT NULL,
    cut INTEGER NOT NULL,
    base_id INTEGER,
    shared INTEGER NOT NULL,
    callers TEXT
);

-- A NULL weight is the channel's period.
CREATE TABLE sample (
    channel_id INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    cpu INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    stack_id INTEGER NOT NULL,
    weight INTEGER,
    PRIMARY KEY (channel_id, time_ns, cpu)
) WITHOUT ROWID;

-- What a counter counted since the reading before. No CPU is -1, and no task is 0.
CREATE TABLE increment (
    channel_id INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    cpu INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    value INTEGER,
    enabled_ns INTEGER NOT NULL,
    running_ns INTEGER NOT NULL,
    PRIMARY KEY (channel_id, time_ns, cpu, task_id)
) WITHOUT ROWID;

CREATE TABLE loss (
    recording_id INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    reason TEXT NOT NULL,
    unit TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (recording_id, time_ns, reason)
) WITHOUT ROWID;

-- Stretches in which a recording measured nothing, or the clock jumped.
CREATE TABLE gap (
    recording_id INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    reason TEXT NOT NULL,
    end_ns INTEGER NOT NULL,
    PRIMARY KEY (recording_id, start_ns, reason)
) WITHOUT ROWID;

-- For readers that follow a recording. What is older than its updated_ns by SCHEMA_SETTLING_NS
-- changes only along with a row here, whether by late samples or by late names.
CREATE TABLE revision (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    recording_id INTEGER NOT NULL,
    since_ns INTEGER NOT NULL,
    until_ns INTEGER NOT NULL
);
CREATE INDEX revision_by_recording ON revision (recording_id, until_ns);

-- Likewise: the latest recordings that expired altogether.
CREATE TABLE departed (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL,
    recording_id INTEGER NOT NULL,
    name TEXT,
    kind TEXT NOT NULL,
    labels TEXT NOT NULL,
    events TEXT NOT NULL, -- a JSON object of their units
    started_ns INTEGER NOT NULL,
    stopped_ns INTEGER NOT NULL,
    expired INTEGER NOT NULL
);

CREATE VIEW named_frame AS
SELECT f.id, f.outer_id, f.address, f.line, m.name AS module, m.kind = 'kernel' AS kernel,
       coalesce((SELECT name FROM symbol WHERE id = f.function_id),
                CASE WHEN m.kind IN ('kernel', 'unknown') THEN m.name
                     ELSE printf('%s+0x%x', m.name, f.address) END) AS function,
       (SELECT name FROM symbol WHERE id = f.source_id) AS file
FROM frame f CROSS JOIN module m ON m.id = f.module_id;

-- Public views. A column that is a subquery costs nothing unless it is selected.

CREATE VIEW recordings AS
SELECT id, name, kind, state, target, owner_uid, started_ns, stopped_ns, samples, lost, taken,
       truncated,
       (SELECT group_concat(event, ',') FROM channel WHERE recording_id = r.id) AS events,
       call_graph, stack_bytes, tracking, end_reason, labels, notices,
       request IS NOT NULL AS persistent, expired, expired_ns
FROM recording r WHERE state != 'deleting';

CREATE VIEW events AS
SELECT recording_id, event, unit, frequency, period, total FROM channel;

CREATE VIEW processes AS
SELECT id, pid, (SELECT id FROM process WHERE id = p.parent_id) AS parent_id, comm, exe, uid,
       cgroup, started_ns, ended_ns, exit_code, recording_id,
       (SELECT id FROM process WHERE id = p.previous_id) AS previous_id, origin, args
FROM process p;

CREATE VIEW threads AS
SELECT id, process_id, tid, comm, started_ns, ended_ns FROM thread;

CREATE VIEW mappings AS
SELECT p.process_id, p.start_addr, p.start_addr + p.size AS end_addr, p.file_offset, m.path,
       m.build_id, p.mapped_ns
FROM mapping p JOIN module m ON m.id = p.module_id;

CREATE VIEW samples AS
SELECT c.recording_id, s.time_ns, c.event, s.cpu,
       (SELECT pid FROM task WHERE id = s.task_id) AS pid,
       (SELECT tid FROM task WHERE id = s.task_id) AS tid,
       (SELECT process_id FROM task WHERE id = s.task_id) AS process_id,
       (SELECT thread_id FROM task WHERE id = s.task_id) AS thread_id,
       (SELECT comm FROM task WHERE id = s.task_id) AS comm,
       coalesce(s.weight, c.period) AS weight, s.stack_id
FROM channel c CROSS JOIN sample s ON s.channel_id = c.id;

-- A stack's frame ids as a JSON array, outermost first, with the functions around inlined ones.
CREATE VIEW stack_chain AS
SELECT k.id, k.leaf_id, k.cut, (
    WITH RECURSIVE
    part (base_id, shared, ids, wanted) AS (
        SELECT k.base_id, k.shared, coalesce(k.callers || ',', '') || k.leaf_id, 1 << 30
        UNION ALL
        SELECT b.base_id, b.shared, coalesce(b.callers || ',', '') || b.leaf_id, p.shared
        FROM part p JOIN stack b ON b.id = p.base_id AND b.shared < p.shared),
    chain (depth, nesting, id) AS (
        SELECT p.shared + j.key, 0, j.value
        FROM part p, json_each('[' || p.ids || ']') j WHERE p.shared + j.key < p.wanted
        UNION ALL
        SELECT c.depth, c.nesting + 1, f.outer_id
        FROM chain c JOIN frame f ON f.id = c.id WHERE f.outer_id IS NOT NULL AND c.nesting < 64)
    SELECT '[' || group_concat(id) || ']'
    FROM (SELECT id FROM chain ORDER BY depth, nesting DESC)) AS ids
FROM stack k;

CREATE VIEW stacks AS
SELECT k.id,
       (SELECT function FROM named_frame WHERE id = k.leaf_id) AS function,
       (SELECT module FROM named_frame WHERE id = k.leaf_id) AS module,
       CASE WHEN k.cut THEN '[truncated];' ELSE '' END || (
           SELECT group_concat(replace(f.function, ';', ':') ||
                               CASE WHEN f.kernel THEN '_[k]' ELSE '' END, ';')
           FROM json_each(k.ids) j CROSS JOIN named_frame f ON f.id = j.value) AS folded,
       k.cut != 0 AS truncated,
       CASE k.cut WHEN 1 THEN 'stack-copy' WHEN 2 THEN 'depth' WHEN 3 THEN 'no-unwind-data'
                  WHEN 4 THEN 'unknown-code' WHEN 5 THEN 'unreadable-stack' WHEN 6 THEN '32-bit'
                  WHEN 7 THEN 'overload' WHEN 8 THEN 'blocked-before' END AS truncation,
       (SELECT file FROM named_frame WHERE id = k.leaf_id) AS file,
       (SELECT line FROM frame WHERE id = k.leaf_id) AS line
FROM stack_chain k;

CREATE VIEW frames AS
SELECT k.id AS stack_id, j.key AS depth, f.function, f.module, f.address, f.file, f.line,
       f.outer_id IS NOT NULL AS inlined, f.kernel
FROM stack_chain k CROSS JOIN json_each(k.ids) j CROSS JOIN named_frame f ON f.id = j.value;

CREATE VIEW counts AS
SELECT c.recording_id, i.time_ns, c.event, nullif(i.cpu, -1) AS cpu, t.pid, t.tid, i.value,
       i.enabled_ns, i.running_ns, t.process_id, t.thread_id, t.comm
FROM channel c CROSS JOIN increment i ON i.channel_id = c.id LEFT JOIN task t ON t.id = i.task_id;

CREATE VIEW losses AS
SELECT recording_id, time_ns, reason, count, unit FROM loss;

CREATE VIEW gaps AS
SELECT recording_id, start_ns, end_ns, reason FROM gap;
