from importlib import import_module

import pytest

RELEASED = """acting aside catalog check draft effective fleet form guard init inspection listing parked
probing proposal questions reference saving schema secrecy source_types status steps times
toml_edit toml_text trace trend watch"""


@pytest.mark.parametrize("name", RELEASED.split())
def test_a_module_of_the_first_release_is_found_under_its_name(name):
    module = import_module(f"connectors.operate.{name}")

    assert module is import_module(module.__name__)
    assert module.__name__.endswith(f".{name}")
    assert getattr(import_module("connectors.operate"), name) is module
