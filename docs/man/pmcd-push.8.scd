pmcd-push(8)

# NAME

pmcd-push - ship a pmcd database to ClickHouse

# SYNOPSIS

*pmcd-push* *--clickhouse* _URL_ [_OPTION_]...

# DESCRIPTION

*pmcd-push* reads the database of *pmcd*(8), and sends its samples, stacks, counts
and losses to ClickHouse, where *pmcctl --clickhouse* reports on many hosts at
once. It stays in the foreground, logs to stderr, and keeps no state on the host.
It may be killed at any moment.

Started by root, it reads its credentials and then becomes _nobody_ in the
database's group, or failing that the database's owner.

# OPTIONS

*--clickhouse* _URL_
	The server's HTTP or HTTPS address. It may end in _?database=NAME_; the
	default is _pmcd_.

*--credentials* _FILE_
	Holds the line _USER_:_PASSWORD_.

*--ca-file* _FILE_
	Trust these PEM certificates, in place of the system's.

*--db* _PATH_
	The database. The default is _/var/lib/pmcd/pmc.db_.

*--host* _NAME_
	This host's name in the fleet. The default is its host name.

*--label* _KEY_=_VALUE_
	Added to each of this host's recordings. It may be repeated.

*--interval* _TIME_
	The time between rounds, give or take a quarter. The default is 30s.

*--batch-rows* _N_
	The most rows in one insert. The default is 100000; a batch also ends at 7 MiB,
	and is split if a proxy refuses its size.

*--timeout* _TIME_
	For how long the server may be silent. The default is 1m; the first question
	gets 15s at most.

*--once*
	Catch up and exit, with 1 at the first failure that a few more tries do not
	get past.

*--resend*
	With *--once*: send again all that the host still has, after the server has lost rows.

*--init*
	Create or upgrade the tables on the server, and exit. It needs no local
	database.

*--print-schema*
	Print the statements that *--init* would run.

*--cluster* _NAME_
	With *--init* or *--print-schema*: make local tables, and Distributed ones
	over this cluster.

*--help*, *--version*
	Show the options, or the version.

# FILES

_/etc/pmcd/clickhouse.credentials_
	The credentials of _pmcd-push.service_, which is off until enabled, and takes
	its options from *PMCD_PUSH_OPTIONS*.

# SEE ALSO

*pmcctl*(1), *pmcd*(8), *pmcd-web*(8), _/usr/share/doc/pmcd/fleet.md_
