-- From format 1 to 2. No row is rewritten: the old ones read the same in the new tables.

ALTER TABLE task ADD COLUMN cgroup TEXT;
ALTER TABLE task ADD COLUMN container TEXT;
ALTER TABLE process ADD COLUMN script TEXT;
ALTER TABLE process ADD COLUMN container TEXT;
ALTER TABLE frame ADD COLUMN start_line INTEGER;
ALTER TABLE recording ADD COLUMN capture TEXT;
ALTER TABLE recording ADD COLUMN exit_code INTEGER;
ALTER TABLE gap ADD COLUMN cause TEXT;
ALTER TABLE channel ADD COLUMN scale REAL;
ALTER TABLE channel ADD COLUMN scaled_unit TEXT;
ALTER TABLE channel ADD COLUMN unsupported INTEGER;
ALTER TABLE module ADD COLUMN runtime TEXT;
ALTER TABLE module ADD COLUMN map_pid INTEGER;
ALTER TABLE module ADD COLUMN map_uid INTEGER;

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
