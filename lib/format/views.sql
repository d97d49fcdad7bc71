-- The views. They hold no data, so a migration drops them all and runs this file again.

CREATE VIEW named_frame AS
SELECT f.id, f.outer_id, f.address, f.line, m.name AS module, m.kind = 'kernel' AS kernel,
       coalesce((SELECT name FROM symbol WHERE id = f.function_id),
                CASE WHEN m.kind IN ('kernel', 'unknown') THEN m.name
                     ELSE printf('%s+0x%x', m.name, f.address) END) AS function,
       (SELECT name FROM symbol WHERE id = f.source_id) AS file,
       CASE WHEN m.kind = 'source' THEN m.runtime END AS language
FROM frame f CROSS JOIN module m ON m.id = f.module_id;

CREATE VIEW task_cgroup AS
SELECT id, nullif(coalesce(cgroup, (SELECT cgroup FROM process WHERE id = process_id)), '') AS path
FROM task;

-- For a sleep, the stack of the first waking of its thread from then on, if that reaches back to it.
-- Rows of one time have been moved apart by some nanoseconds.
CREATE VIEW woken_sample AS
SELECT *, (
    SELECT iif(w.time_ns - w.weight < s.time_ns, w.stack_id, NULL)
    FROM sample w
    WHERE w.channel_id = (
        SELECT c.id FROM channel own CROSS JOIN channel c ON c.recording_id = own.recording_id
        WHERE own.id = s.channel_id AND own.event = 'off-cpu' AND c.event = 'wakers'
          AND (SELECT f.function FROM stack k CROSS JOIN named_frame f ON f.id = k.leaf_id
               WHERE k.id = s.stack_id) = '[sleeping]')
      AND w.time_ns BETWEEN s.time_ns - 1000 AND s.time_ns + 60000000000 AND w.task_id = s.task_id
    ORDER BY w.time_ns LIMIT 1) AS waker_id
FROM sample s;

-- Each moment is in one of these steps at most, which is the finest that is left.
CREATE VIEW finest_step AS
WITH needed AS NOT MATERIALIZED (
    SELECT * FROM sum_step s WHERE level IN (0, 1, 2) AND NOT EXISTS (
        SELECT 1 FROM sum_level WHERE recording_id = s.recording_id AND level < s.level
        AND since_ns <= s.since_ns AND until_ns >= s.until_ns))
SELECT * FROM needed n WHERE NOT EXISTS (
    SELECT 1 FROM needed WHERE level > n.level AND recording_id = n.recording_id
    AND until_ns > n.since_ns AND until_ns <= n.since_ns + 86400000000000 AND since_ns < n.until_ns);

-- Public views. A column that is a subquery costs nothing unless it is selected. A new column takes
-- no name that another view has, or a join of the two that names it plainly would stop working.

CREATE VIEW recordings AS
SELECT id, name, kind, state, target, owner_uid, started_ns, stopped_ns, samples, lost, taken,
       truncated,
       (SELECT group_concat(event, ',') FROM channel
        WHERE recording_id = r.id AND event NOT IN ('wakers', 'freed')) AS events,
       call_graph, stack_bytes, tracking, end_reason, labels, notices,
       request IS NOT NULL AS persistent, expired, expired_ns,
       CASE WHEN kind = 'record' THEN coalesce(capture, 'perf') END AS capture,
       exit_code AS command_exit_code,
       (SELECT min(since_ns) FROM sum_level WHERE recording_id = r.id AND until_ns > since_ns)
           AS history_ns
FROM recording r WHERE state != 'deleting';

CREATE VIEW events AS
SELECT recording_id, event, unit, frequency, period, iif(event = 'inuse', NULL, total) AS total,
       scale, scaled_unit, unsupported IS NULL AS supported
FROM channel WHERE event NOT IN ('wakers', 'freed');

CREATE VIEW processes AS
SELECT id, pid, (SELECT id FROM process WHERE id = p.parent_id) AS parent_id, comm, exe, uid,
       cgroup, started_ns, ended_ns, exit_code, recording_id,
       (SELECT id FROM process WHERE id = p.previous_id) AS previous_id, origin, args, script,
       container
FROM process p;

CREATE VIEW threads AS
SELECT id, process_id, tid, comm, started_ns, ended_ns FROM thread;

CREATE VIEW mappings AS
SELECT p.process_id, p.start_addr, p.start_addr + p.size AS end_addr, p.file_offset, m.path,
       m.build_id, p.mapped_ns
FROM mapping p JOIN module m ON m.id = p.module_id
UNION ALL
SELECT i.process_id, s.start_addr, s.start_addr + s.size, s.file_offset, m.path, m.build_id,
       (SELECT started_ns FROM process WHERE id = i.process_id)
FROM inheritance i CROSS JOIN set_mapping s ON s.set_id = i.set_id
CROSS JOIN module m ON m.id = s.module_id
WHERE i.version >= s.since_version AND coalesce(i.version < s.until_version, 1);

CREATE VIEW samples AS
SELECT c.recording_id, s.time_ns, c.event, s.cpu,
       (SELECT pid FROM task WHERE id = s.task_id) AS pid,
       (SELECT tid FROM task WHERE id = s.task_id) AS tid,
       (SELECT process_id FROM task WHERE id = s.task_id) AS process_id,
       (SELECT thread_id FROM task WHERE id = s.task_id) AS thread_id,
       (SELECT comm FROM task WHERE id = s.task_id) AS comm,
       coalesce(s.weight, c.period) AS weight, s.stack_id,
       (SELECT path FROM task_cgroup WHERE id = s.task_id) AS thread_cgroup,
       (SELECT nullif(f.address, 0) FROM stack k CROSS JOIN frame f ON f.id = k.leaf_id
        WHERE k.id = s.waker_id) AS waker_tid,
       s.waker_id AS waker_stack_id,
       (SELECT f.function FROM stack k CROSS JOIN named_frame f ON f.id = k.leaf_id
        WHERE k.id = s.stack_id AND f.module = '[fields]') AS fields
FROM channel c CROSS JOIN woken_sample s ON s.channel_id = c.id
WHERE c.event NOT IN ('wakers', 'freed');

CREATE VIEW frees AS
SELECT c.recording_id, s.time_ns - s.weight AS allocated_ns, s.time_ns AS freed_ns
FROM channel c CROSS JOIN sample s ON s.channel_id = c.id WHERE c.event = 'freed';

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
           SELECT group_concat(replace(CASE WHEN f.language IS NULL OR f.file IS NULL THEN f.function
                                            ELSE f.function || ' (' || f.module || ')' END,
                                       ';', ':') ||
                               CASE WHEN f.kernel THEN '_[k]' ELSE '' END, ';')
           FROM json_each(k.ids) j CROSS JOIN named_frame f ON f.id = j.value) AS folded,
       k.cut != 0 AS truncated,
       CASE k.cut WHEN 1 THEN 'stack-copy' WHEN 2 THEN 'depth' WHEN 3 THEN 'no-unwind-data'
                  WHEN 4 THEN 'unknown-code' WHEN 5 THEN 'unreadable-stack' WHEN 6 THEN '32-bit'
                  WHEN 7 THEN 'overload' WHEN 8 THEN 'blocked-before' WHEN 9 THEN 'copy-budget'
                  WHEN 10 THEN 'ring-full' WHEN 11 THEN 'app-frames' WHEN 12 THEN 'skid'
       END AS truncation,
       (SELECT file FROM named_frame WHERE id = k.leaf_id) AS file,
       (SELECT line FROM frame WHERE id = k.leaf_id) AS line
FROM stack_chain k;

CREATE VIEW frames AS
SELECT k.id AS stack_id, j.key AS depth, f.function, f.module, f.address, f.file, f.line,
       f.outer_id IS NOT NULL AS inlined, f.kernel, f.language
FROM stack_chain k CROSS JOIN json_each(k.ids) j CROSS JOIN named_frame f ON f.id = j.value;

CREATE VIEW counts AS
SELECT c.recording_id, i.time_ns, c.event, nullif(i.cpu, -1) AS cpu, t.pid, t.tid, i.value,
       i.enabled_ns, i.running_ns, t.process_id, t.thread_id, t.comm,
       (SELECT path FROM task_cgroup WHERE id = i.task_id) AS thread_cgroup
FROM channel c CROSS JOIN increment i ON i.channel_id = c.id LEFT JOIN task t ON t.id = i.task_id;

CREATE VIEW losses AS
SELECT recording_id, time_ns, reason, count, unit FROM loss;

CREATE VIEW gaps AS
SELECT recording_id, start_ns, end_ns, reason, cause FROM gap;

CREATE VIEW bursts AS
SELECT recording_id, start_ns, end_ns, frequency, cause FROM burst;

CREATE VIEW summaries AS
SELECT s.recording_id, c.event, s.since_ns, s.until_ns, t.service, t.comm, t.cgroup, f.function,
       f.module,
       CASE WHEN r.cut THEN '[truncated];' ELSE '' END || (
           WITH RECURSIVE chain (depth, parent_id, frame_id) AS (
               SELECT 0, n.parent_id, n.frame_id
               UNION ALL
               SELECT depth + 1, up.parent_id, up.frame_id FROM chain CROSS JOIN sum_node up
               ON up.dictionary_id = n.dictionary_id AND up.id = chain.parent_id
               WHERE up.parent_id < up.id)
           SELECT group_concat(name, ';') FROM (
               SELECT replace(CASE WHEN g.language IS NULL THEN g.function
                                   ELSE g.function || ' (' || g.module || ')' END, ';', ':') ||
                      CASE WHEN g.kernel THEN '_[k]' ELSE '' END AS name
               FROM chain CROSS JOIN sum_frame g
               ON g.dictionary_id = n.dictionary_id AND g.id = chain.frame_id
               ORDER BY depth DESC)) AS folded,
       r.samples, coalesce(r.weight, r.samples * c.period) AS weight
FROM finest_step s
CROSS JOIN channel c ON c.recording_id = s.recording_id AND c.event != 'wakers'
CROSS JOIN sum_row r ON r.step_id = s.id AND r.channel_id = c.id AND r.node_id > 0
LEFT JOIN sum_task t ON t.dictionary_id = s.dictionary_id AND t.id = r.task_id
LEFT JOIN sum_node n ON n.dictionary_id = s.dictionary_id AND n.id = r.node_id
LEFT JOIN sum_frame f ON f.dictionary_id = s.dictionary_id AND f.id = n.frame_id;
