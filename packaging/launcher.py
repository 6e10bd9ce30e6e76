"""The start of every frozen executable: it runs the console script of its own name."""

import sys
from importlib.metadata import distribution
from pathlib import Path

scripts = distribution("doorstep").entry_points.select(group="console_scripts")
name = Path(sys.executable).name
if name not in scripts.names:
    sys.exit(f"This program goes by its name. Rename {name} to one of: {', '.join(sorted(scripts.names))}.")
scripts[name].load()()
