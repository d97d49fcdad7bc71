#!/usr/bin/python3
"""Serves like clickhouse-server, from chDB: the current engine as a library."""

import ctypes
import sys
from pathlib import Path

# It listens for as long as its queries run.
QUERIES = """SYSTEM START LISTEN HTTP; SYSTEM START LISTEN TCP;
SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"""

engine = ctypes.CDLL(Path(__file__).resolve().parents[2] / "build/libchdb.so")
arguments = [word.encode() for word in ("clickhouse", *sys.argv[1:], f"--query={QUERIES}")]
engine.chdb_query_cmdline(len(arguments), (ctypes.c_char_p * len(arguments))(*arguments))
