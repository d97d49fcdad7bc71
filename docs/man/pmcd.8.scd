pmcd(8)

# NAME

pmcd - system-wide profiling daemon

# SYNOPSIS

*pmcd* [*--config* _FILE_] [*--socket* _PATH_] [*--db* _PATH_] [*--check-config*]

# DESCRIPTION

*pmcd* samples and counts perf events for its clients. It unwinds and names
stacks as they arrive, and stores them in an SQLite database. *pmcctl*(1) starts
recordings and reads them. The daemon stays in the foreground and logs to
stderr.

Root and the members of the group *pmcd* can profile every process and the
kernel, and read and delete every recording. Others are refused, unless
*allow_users* is set in *pmcd.conf*(5).

# OPTIONS

*--config* _FILE_
	Read this file, which must exist, in place of _/etc/pmcd/pmcd.conf_.

*--socket* _PATH_, *--db* _PATH_
	Listen or store here, whatever the file says.

*--check-config*
	Print the settings and exit 0, or name the bad line and exit 1.

*--help*, *--version*
	Print that and exit.

# SIGNALS

*SIGHUP*
	Read the settings again. If the file is bad, they stay as they were.

*SIGTERM*, *SIGINT*
	Store everything and exit. Persistent recordings resume at the next start;
	the others stop.

# SERVICE

*pmcd.service* runs the daemon as the user *pmcd*, with the capabilities that
the unit lists and explains. *pmcd.socket* starts the service when a client
connects, so stop that too to keep it stopped.

The Debian package enables and starts both. Nothing is measured until a
recording is started. Removing the package keeps the settings and the
recordings. Purging it deletes both, with all of _/var/lib/pmcd_; the user and
the group stay.

# ENVIRONMENT

*PMCD_SOCKET*
	The default for *--socket*.

# FILES

_/etc/pmcd/pmcd.conf_
	The settings.

_/run/pmcd/pmcd.sock_
	The control socket.

_/var/lib/pmcd/pmc.db_
	The database, which the group *pmcd* can read.

# SEE ALSO

*pmcctl*(1), *pmcd.conf*(5), *pmcd-web*(8), *pmcd-push*(8), and
_operations.md_ in _/usr/share/doc/pmcd_
