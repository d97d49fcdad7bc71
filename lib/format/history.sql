-- The tables of sums, which outlive single samples. docs/history.md explains them.

-- A level has steps of one length: 0 of five minutes, 1 of an hour, 2 of a day. It holds all of a
-- recording from since_ns to until_ns, which is as far as summing has come.
CREATE TABLE sum_level (
    recording_id INTEGER NOT NULL,
    level INTEGER NOT NULL,
    since_ns INTEGER NOT NULL,
    until_ns INTEGER NOT NULL,
    PRIMARY KEY (recording_id, level)
) WITHOUT ROWID;

-- A step can be shorter than its level's length, and there is none where nothing was sampled. Those
-- of a burst are a second long, and outlast the others of level 0.
CREATE TABLE sum_step (
    id INTEGER PRIMARY KEY,
    recording_id INTEGER NOT NULL,
    level INTEGER,          -- NULL while its rows are being removed
    since_ns INTEGER NOT NULL,
    until_ns INTEGER NOT NULL,
    is_burst INTEGER NOT NULL,
    dictionary_id INTEGER NOT NULL,
    nodes INTEGER NOT NULL, -- that the dictionary had by then
    rows INTEGER NOT NULL,
    samples INTEGER NOT NULL
);
CREATE INDEX sum_step_by_time ON sum_step (level, recording_id, until_ns);
CREATE INDEX sum_step_by_dictionary ON sum_step (dictionary_id);

-- Those of node 0 are the totals of the others. A NULL weight is `samples` periods.
CREATE TABLE sum_row (
    step_id INTEGER NOT NULL,
    channel_id INTEGER NOT NULL,
    node_id INTEGER NOT NULL,
    task_id INTEGER NOT NULL,
    cut INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    weight INTEGER,
    PRIMARY KEY (step_id, channel_id, node_id, task_id, cut)
) WITHOUT ROWID;

-- Some neighbouring steps of a level share a dictionary, which goes with the last of them. In its
-- three tables ids count from 1. It has the id of its first step.
CREATE TABLE sum_task (
    dictionary_id INTEGER NOT NULL,
    id INTEGER NOT NULL,
    comm TEXT,
    process_comm TEXT,
    exe TEXT,
    script TEXT,
    cgroup TEXT,
    container TEXT,
    service TEXT,
    PRIMARY KEY (dictionary_id, id)
) WITHOUT ROWID;
CREATE TABLE sum_frame (
    dictionary_id INTEGER NOT NULL,
    id INTEGER NOT NULL,
    function TEXT NOT NULL,
    module TEXT NOT NULL,
    language TEXT,
    kernel INTEGER NOT NULL,
    inlined INTEGER NOT NULL,
    runtime INTEGER NOT NULL,
    PRIMARY KEY (dictionary_id, id)
) WITHOUT ROWID;
-- A tree of stacks. The parent comes earlier, and is 0 for an outermost frame.
CREATE TABLE sum_node (
    dictionary_id INTEGER NOT NULL,
    id INTEGER NOT NULL,
    parent_id INTEGER NOT NULL,
    frame_id INTEGER NOT NULL,
    PRIMARY KEY (dictionary_id, id)
) WITHOUT ROWID;

-- What `loss` held for samples that have expired, by five minutes.
CREATE TABLE past_loss (
    recording_id INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    reason TEXT NOT NULL,
    unit TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (recording_id, time_ns, reason)
) WITHOUT ROWID;

-- The programs of processes that have expired: when each build first started, and about when it last ran.
CREATE TABLE past_build (
    recording_id INTEGER NOT NULL,
    exe TEXT NOT NULL,
    build TEXT NOT NULL,
    first_ns INTEGER NOT NULL,
    last_ns INTEGER NOT NULL,
    PRIMARY KEY (recording_id, exe, build)
) WITHOUT ROWID;

-- Stretches in which a recording sampled at a higher rate.
CREATE TABLE burst (
    recording_id INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    frequency INTEGER NOT NULL,
    cause TEXT NOT NULL,
    PRIMARY KEY (recording_id, start_ns)
) WITHOUT ROWID;
