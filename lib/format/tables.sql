-- The tables of the current format. They are not public, but the views in views.sql are.
-- docs/database.md explains both. A change here also goes into the latest migration.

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
    key INTEGER NOT NULL DEFAULT (random()),  -- tells it from those of other databases
    capture TEXT,                             -- 'bpf'; NULL for perf's own copy, or for counting
    exit_code INTEGER                         -- of the command that it waited for
);

-- One event of one recording.
CREATE TABLE channel (
    id INTEGER PRIMARY KEY,
    recording_id INTEGER NOT NULL,
    event TEXT NOT NULL,
    unit TEXT NOT NULL,
    frequency INTEGER,
    period INTEGER,
    total INTEGER NOT NULL DEFAULT 0, -- of all weights or counts so far, the expired ones too
    scale REAL,                       -- what one count is in scaled_unit, if the PMU says
    scaled_unit TEXT,
    unsupported INTEGER               -- 1 if it was asked for, but the machine lacks it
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
    used_ns INTEGER,
    script TEXT,
    container TEXT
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

-- A thread under one of its names, in one cgroup. used_ns is set once a thread that lives on has
-- left either. A NULL cgroup is the process's, and an empty one is unknown.
CREATE TABLE task (
    id INTEGER PRIMARY KEY,
    process_id INTEGER NOT NULL,
    thread_id INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    tid INTEGER NOT NULL,
    comm TEXT NOT NULL,
    used_ns INTEGER,
    cgroup TEXT,
    container TEXT
);
CREATE INDEX task_by_process ON task (process_id, thread_id);
CREATE INDEX task_by_use ON task (process_id, used_ns) WHERE used_ns IS NOT NULL;

-- Application frames are in a module of the kind 'source', which is their source file. `runtime` is
-- the language of those frames, or in any other module the language that it interprets.
CREATE TABLE module (
    id INTEGER PRIMARY KEY,
    recording_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    path TEXT NOT NULL,
    build_id TEXT,
    size INTEGER,
    mtime_ns INTEGER,
    segment_id INTEGER NOT NULL, -- the only one whose frames use it; mappings can outlive that
    runtime TEXT,
    map_pid INTEGER, -- of generated code: whose perf map could name it
    map_uid INTEGER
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

-- The mappings that forked processes began with. The children of one program share a set, and each
-- has one version of it: the rows with since_version <= version < until_version (NULL for no end).
-- A set belongs to a segment as a module does, and outlives it while a process refers to it.
CREATE TABLE mapping_set (
    id INTEGER PRIMARY KEY,
    recording_id INTEGER NOT NULL,
    segment_id INTEGER NOT NULL
);
CREATE TABLE set_mapping (
    set_id INTEGER NOT NULL,
    start_addr INTEGER NOT NULL,
    since_version INTEGER NOT NULL,
    until_version INTEGER,
    size INTEGER NOT NULL,
    file_offset INTEGER NOT NULL,
    module_id INTEGER NOT NULL,
    PRIMARY KEY (set_id, start_addr, since_version)
) WITHOUT ROWID;
CREATE TABLE inheritance (
    process_id INTEGER PRIMARY KEY,
    set_id INTEGER NOT NULL,
    version INTEGER NOT NULL
);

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
    is_outer INTEGER NOT NULL,
    start_line INTEGER -- of its function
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
    cause TEXT,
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
