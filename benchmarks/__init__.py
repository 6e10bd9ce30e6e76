"""Speed and memory of the real daemons: `make bench` and `make soak`. Linux only. Not part of the wheel."""
