"""The command line. It parses and prints; the rules are in `operate` and `runtime`."""
