pmcctl(1)

# NAME

pmcctl - record and read profiles with pmcd

# SYNOPSIS

*pmcctl* [*--socket* _PATH_ | *--db* _PATH_] _COMMAND_ [_OPTION_]...

# DESCRIPTION

*pmcctl* is the client of *pmcd*(8). With no daemon running, it records to
_./pmc.db_ and reads from there. *pmcctl* _COMMAND_ *--help* lists all of a command's
options; this page has the main ones.

A recording is one measurement: events, a target and a span of time. _REC_ is
its id or its name; left out, it is your latest.

# COMMANDS

*record* [*--* _PROGRAM_ _ARG_...]
	Sample a program, processes by pid or name (*-p*), a process with all its
	descendants (*--under*), a user's (*-u*), threads (*-t*), a cgroup or unit (*-G*),
	CPUs (*-C*) or the whole machine (*-a*). With *--detach* it returns at once.
	With *--persist* the recording also outlasts restarts and reboots. *--off-cpu*,
	*--syscalls* and *--heap* record waits, system calls and allocations, and *-e*
	other events, tracepoints and uprobes.

*stacks* [_PID_]
	Show every thread's stack now, without stopping any. It takes the targets of
	*record*, except a program and *-C*. *--kernel* adds the kernel's frames.

*stat* [*--* _PROGRAM_ _ARG_...]
	Count events, in the same targets as *record*.

*stop* [_REC_]
	End a recording, and wait until all of it is stored.

*list*
	List the recordings, or those with a *--label*.

*status*
	Show the daemon, what it costs and what it is recording.

*doctor*
	Show what works on this machine, what does not, and the cure. *--pmu* checks
	the hardware counters against loops whose counts are known.

*report* [_REC_]
	Show where the time went. *--since* and *--until* take _5m_ (ago), _+10s_
	(after its start), _03:12_, ISO 8601 or _@UNIX_. *--by* takes several keys, such as
	_service,function_. *--tree* shows the call tree, and *--callers* _FUNCTION_ the
	paths that lead to one function.

*top* [_REC_]
	Watch where the time goes, live, by process, function and caller. If no
	recording of the whole machine is running, it makes one and removes it at the
	end.

*view* [_REC_]
	Open a recording in a browser. It runs *pmcd-web*(8) on loopback, for you alone,
	until Ctrl-C.

*annotate* _FUNCTION_ [_REC_]
	Show a function's source lines and instructions, each with its share. It
	refuses a binary that is not the one that ran.

*diff* [_BASE_] [_REC_]
	Compare two recordings, two files or, with *--base-since* and *--base-until*, two windows
	of one. With *--fail-above* _PERCENT_ it exits with 1 if something grew by
	more, or a command crashed.

*changes* [_REC_]
	Find spikes and lasting shifts, each with its service, its function and the
	command that shows it.

*ps* [_REC_]
	Show the process tree, with each one's share.

*export* [_REC_]
	Write a profile for another tool. *--format* takes _folded_, _pprof_, _svg_,
	_firefox_, _speedscope_, _speedscope-timed_, _perf-script_, _callgrind_, _gmon_ or
	_db_. Left out, it follows from the name that *-o* gives.

*query* _SQL_
	Run one read-only SQL statement.

*resolve* [_REC_]
	Name a recording again, once debug files are installed.

*delete* _REC_...
	Remove recordings.

*events* [_PATTERN_]
	List events, and whether each opens here.

# OPTIONS

*--capture* _auto_|_bpf_|_perf_
	For *record* and *top*: what copies the stacks. _auto_ takes BPF where it
	works. _bpf_ fails where it does not.

*--call-graph* _dwarf_[,_BYTES_]|_fp_|_none_
	For *record*: how to find callers. _BYTES_ limits the copy of each stack: up
	to _1M_ with BPF, and 65528 with perf.

*--skip-unsupported*
	For *record* and *stat*: go on without the events that this machine lacks.

*--no-runtime-frames*
	For *record* and *top*: read no runtime's memory, and so record only
	native frames.

*--frames* _app_|_all_|_native_
	For reading commands. _app_ shows an application's functions without
	the runtime's own frames, and is the default for text and SVG. _all_ shows
	both, and is the default for JSON and the other exports. _native_ leaves the
	application's frames out.

*--clickhouse* _URL_
	For *report*, *diff* and *export*: read what *pmcd-push*(8) has shipped there.

*--credentials* _FILE_, *--ca-file* _FILE_
	For that server, as in *pmcd-push*(8).

*--service*, *--unit*, *--container*, *--exe* _GLOB_
	For reading commands: keep only the samples of those.

*--label* _KEY_=_VALUE_
	For *record* and *stat*: store it. For *list* and the commands that read a
	profile: only recordings that have it.

*--host* _GLOB_
	Select the fleet's recordings. *--by host* tells hosts apart.

*--socket* _PATH_
	Use the daemon that listens here.

*--db* _PATH_
	Use this file, with no daemon.

*--json*
	Print JSON, for all commands but *export*, *top* and *view*.

*--help*, *--version*
	Print that and exit.

# ENVIRONMENT

*PMCD_SOCKET*
	The default for *--socket*.

*BROWSER*
	The program that *view* runs; otherwise *xdg-open*, if there is a display.

*TMPDIR*
	Where output waits while its reader has stopped; _/tmp_ by default.

*DEBUGINFOD_URLS*
	Servers from which *resolve* fetches debug files.

# EXIT STATUS

0 for success, 1 for a failure and 2 for wrong usage. With a _PROGRAM_, it is
that program's status.

# EXAMPLES

Profile one program:

```
pmcctl record -- python3 app.py
pmcctl report
```

Record all the time, and look back:

```
pmcctl record -a -F 19 --name always --persist
pmcctl report always --since 03:10 --until 03:15 --by process
```

Fail a CI job if the second recording is more than 5% slower:

```
pmcctl diff before after --fail-above 5
```

# SEE ALSO

*pmcd*(8), *pmcd.conf*(5), and _guide.md_ and _pmcctl.md_ in _/usr/share/doc/pmcd_
