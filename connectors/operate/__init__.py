"""What an operator does with a connector: a package for each task, and beside them what several share."""

import sys

from connectors.operate._old_names import OldNames

sys.meta_path.append(OldNames())
