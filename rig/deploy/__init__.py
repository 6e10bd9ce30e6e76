"""Real systemd and real containers, on a Debian root file system of our own. All of it needs root."""
