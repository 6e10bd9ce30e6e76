"""What every folder shares: scanning, the backlog, markers, the ledger and the archive."""
