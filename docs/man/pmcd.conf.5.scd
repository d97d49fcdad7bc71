pmcd.conf(5)

# NAME

pmcd.conf - settings for pmcd

# DESCRIPTION

_/etc/pmcd/pmcd.conf_ holds lines of _key_ = _value_. Comments begin with
a # or a ;, and [headings] are only for the reader. The file is optional.

*pmcd --check-config* checks it, and *systemctl reload pmcd* applies it. If a
line is bad, they name it, and the running settings stay.

Sizes such as 500M, 2G and 2 GiB are powers of 1024; 2GB is of 1000. Times need
a unit: 30s, 10min, 12h, 7d. A limit on size or time can be *unlimited*.

# SETTINGS

Each is shown with its default.

## Taken only at a restart

*socket* = /run/pmcd/pmcd.sock
	The control socket. Under systemd, *ListenStream=* in *pmcd.socket* decides.

*database* = /var/lib/pmcd/pmc.db
	Under systemd, another directory must be writable by the user *pmcd*, and be
	named in *ReadWritePaths=* in *pmcd.service*.

*group* = pmcd
	Its members can profile everything, and read and delete every recording.
	Under systemd, set *Group=* in *pmcd.service* to match.

## Retention

*max_age* = 7d
	Single samples and counts that are older are removed, from every recording.

*history_age* = 90d
	How long sums of samples are kept. If only *max_age* is set, this takes its
	value.

*max_size* = 2 GiB
	The oldest data goes when the database would pass this size. The single
	samples of persistent recordings go first, then sums, then recordings that are
	not persistent.

*min_free* = 5%
	Likewise when less than this share, or size, of the filesystem would be free.

*store_arguments* = commands
	Whose command lines are stored: those of the *commands* that *pmcctl*
	launched and their descendants, *all* or *none*. Every script's or main
	class's name is stored too, except with *none*.

*runtime_frames* = yes
	Whether the memory of Python, Ruby, PHP, Java and Node.js processes is read, for the names,
	files and lines of their functions.

## Other users

*allow_users* = no
	Lets everyone else profile their own processes, in user space, and see their
	own recordings.

*user_recordings* = 4
	How many recordings each may run at once.

*user_frequency* = 4000
	Samples a second in one recording, summed over its events.

*user_threads* = 1024
	Threads that one recording may attach to.

*user_size* = 64 MiB
	How much each may have stored.

## Queries

*query_time* = 1min, *query_memory* = 256 MiB
	Limits for one *pmcctl query* through the daemon. The time includes that
	in which its reply lies unread. *query_memory* also limits the profile
	behind each report or export; _operations.md_ has the bound on all of them
	together.

# SEE ALSO

*pmcd*(8), *pmcctl*(1)
