"""Finds sources and sinks. A module or entry point is named for its type, so only those in use load."""

import difflib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Generic, TypeVar

from gateway_client.config import SettingError

T = TypeVar("T")


@dataclass(frozen=True)
class Catalogue(Generic[T]):
    noun: str
    registered: Mapping[str, T]
    """The types registered so far. Importing a type's module adds it."""
    packages: tuple[str, ...]
    entry_point_group: str
    how_to_register: str

    def types(self) -> list[str]:
        return sorted({*self.registered, *self._bundled(), *self._plugins()})

    def get(self, wanted: str) -> T:
        if wanted not in self.registered:
            self._load(wanted)
        return self.registered[wanted]

    def _load(self, wanted: str) -> None:
        noun, module = self.noun, self._bundled().get(wanted) or self._plugins().get(wanted)
        if not module:
            known = self.types()
            nearest = difflib.get_close_matches(wanted.lower(), known, n=1)
            hint = f'Did you mean "{nearest[0]}"? ' if nearest else ""
            raise SettingError(f"no {noun} has the type {wanted!r}", f"{hint}Installed: {', '.join(known)}.")
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            raise SettingError(
                f"the {wanted} {noun} needs the module {error.name}", "Install the package that provides it."
            ) from None
        except Exception as error:
            raise SettingError(
                f"the {wanted} {noun} failed to load ({error!r})", f"Mend or reinstall {module}."
            ) from None
        if wanted not in self.registered:
            raise SettingError(f"{module} registers no {noun} of the type {wanted!r}", self.how_to_register)

    def _bundled(self) -> dict[str, str]:
        modules = {}
        for package in self.packages:
            spec = find_spec(package)
            for found in pkgutil.iter_modules(spec.submodule_search_locations if spec else []):
                if not found.name.startswith("_") and f"{package}.{found.name}" not in self.packages:
                    modules[found.name] = f"{package}.{found.name}"
        return modules

    def _plugins(self) -> dict[str, str]:
        return {point.name: point.module for point in entry_points(group=self.entry_point_group)}
