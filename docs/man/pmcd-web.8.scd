pmcd-web(8)

# NAME

pmcd-web - serve a pmcd database over HTTP, read-only

# SYNOPSIS

*pmcd-web* *--token-file* _FILE_ [_OPTION_]...

# DESCRIPTION

*pmcd-web* serves a page for exploring recordings at _/_, JSON under _/api/v1_,
profiles at _/debug/pprof/profile_ and Prometheus metrics at _/metrics_. It reads
the database file and never talks to *pmcd*(8), so it also works while the daemon
is stopped. It stays in the foreground and logs to stderr.

Every request needs the token, as a bearer token or as the Basic password.
Whoever has it can read every recording.

Started by root, it opens its port, token and key, and then becomes _nobody_ in
the database's group, or failing that the database's owner.

# OPTIONS

*--db* _PATH_
	The database. The default is _/var/lib/pmcd/pmc.db_.

*--listen* _ADDR_:_PORT_
	A numeric address, such as _[::1]:7117_. The default is _127.0.0.1:7117_.
	Port 0 takes a free one, which is logged.

*--listen-fd* _FD_
	Use this socket, which listens on loopback, and end with the parent process. It
	is for *pmcctl view*.

*--token-file* _FILE_
	Holds the token, one word of ASCII. It is read at the start.

*--create-token*
	Put a random token there, if there is no such file.

*--tls-cert* _FILE_, *--tls-key* _FILE_
	Serve HTTPS with this PEM certificate chain and key. They are read at the
	start.

*--allow-plain-http*
	Go without TLS on an address other than loopback.

*--cors-origin* _ORIGIN_
	Let pages of this origin, such as _https://grafana.example.org_, call the
	server. It may be repeated.

*--query-time* _TIME_
	How long a request may run, and how long it may wait for a worker. The
	default is 30s.

*--query-memory* _SIZE_
	The memory for one profile or SQL statement. The default is 512M.

*--max-rows* _N_
	Refuse an answer with more rows. The default is 200000.

*--max-connections* _N_
	How many may be open at once. The default is 256.

*--workers* _N_
	How many requests are served at once. The default is 4.

*--cache* _SIZE_
	Memory for the last 20 minutes of running recordings, at up to 40 bytes a
	sample. It speeds up polling and changes no answer. The default is 64M; 0
	turns it off.

*--help*, *--version*
	Print that and exit.

# EXIT STATUS

0 after SIGTERM or SIGINT, 1 if it cannot start, and 2 on wrong usage.

# SERVICE

*pmcd-web.service* is off until *systemctl enable --now pmcd-web*. It runs as a
dynamic user in the group *pmcd*, without capabilities, and can neither reach the
daemon's socket nor open a connection. Options go into its variable
*PMCD_WEB_OPTIONS*, with *systemctl edit pmcd-web*.

# FILES

_/var/lib/pmcd-web/token_
	The service's token, created at its first start. To replace it, remove it
	and restart the service.

_/usr/share/doc/pmcd/examples/grafana.json_
	A dashboard for Grafana's Infinity data source.

# SEE ALSO

*pmcd*(8), *pmcctl*(1), and _http.md_ in _/usr/share/doc/pmcd_
