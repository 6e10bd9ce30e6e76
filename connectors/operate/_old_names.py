"""Release 0.1.0 had these modules directly under `connectors.operate`, and those names still work."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED_INTO = {
    "describing": "effective form reference schema secrecy steps toml_text",
    "checking": "catalog check",
    "configuring": "draft guard init probing proposal questions saving source_types toml_edit",
    "inspecting": "listing parked status trace trend watch",
}
_NEW_NAMES = {
    f"{__package__}.{module}": f"{__package__}.{group}.{module}"
    for group, modules in _MOVED_INTO.items()
    for module in modules.split()
}


class OldNames(Loader):
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_NAMES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_NEW_NAMES[module.__name__])
