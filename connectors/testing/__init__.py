"""The conformance suites that every source and sink passes. It needs the extra `testing`."""

import pytest

pytest.register_assert_rewrite(
    "connectors.testing._conformance", "connectors.testing._folder_rules", "connectors.testing._sink_rules"
)

from connectors.testing._conformance import ApiConformance, SourceConformance, TableConformance  # noqa: E402
from connectors.testing._folder_rules import FolderConformance, FolderUpstream  # noqa: E402
from connectors.testing._sink_rules import Receiver, SinkConformance  # noqa: E402
from connectors.testing._trial import Trial  # noqa: E402
from connectors.testing._upstream import ApiUpstream, FallibleUpstream, TableUpstream, Upstream  # noqa: E402

__all__ = [
    "ApiConformance",
    "ApiUpstream",
    "FallibleUpstream",
    "FolderConformance",
    "FolderUpstream",
    "Receiver",
    "SinkConformance",
    "SourceConformance",
    "TableConformance",
    "TableUpstream",
    "Trial",
    "Upstream",
]
