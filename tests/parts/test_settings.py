"""The `[parts]` table refuses what cannot work, or would have no effect."""

import pytest
from pydantic import ValidationError

from connectors.parts import PartsSettings


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"max_record": "1MiB"}, "takes nothing apart"),
        ({"unpack": True, "batch": 5}, "has no effect"),
        ({"split": "csv", "at": "a"}, "has no effect"),
        ({"split": "csv", "max_depth": 1}, "has no effect"),
        ({"split": "csv", "separator": '"'}, "cannot separate fields"),
        ({"split": "csv", "encoding": "hex"}, "is no known text encoding"),
        ({"split": "csv", "max_record": 0}, "allows no record"),
        ({"split": "xml", "at": "orders/order"}, "is no element's name"),
    ],
)
def test_a_bad_table_is_refused(table, cause):
    with pytest.raises(ValidationError, match=cause):
        PartsSettings.model_validate(table)


def test_unpacking_alone_applies_only_to_archives():
    settings = PartsSettings(unpack=True)
    assert [settings.applies_to(name, None) for name in ("a.tgz", "a.csv", None)] == [True, False, False]
