"""scikit-build-core, with one more setting: `pip install . -C preset=NAME`."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scikit_build_core import build

Settings = dict[str, str | list[str]]

DEFAULT_PRESET = "cpu"
PRESET_FILES = ("CMakePresets.json", "CMakeUserPresets.json")


def known_presets() -> list[str]:
    return [
        preset["name"]
        for path in map(Path, PRESET_FILES)
        if path.exists()
        for preset in json.loads(path.read_text("utf-8-sig")).get("configurePresets", [])
        if not preset.get("hidden")
    ]


def with_preset(config_settings: Settings | None) -> Settings:
    settings = dict(config_settings or {})
    preset = settings.pop("preset", DEFAULT_PRESET)
    if preset not in known_presets():
        raise SystemExit(
            f"error: unknown preset {preset!r}; choose one of {', '.join(known_presets())}"
        )
    given = settings.get("cmake.args", [])
    settings["cmake.args"] = [
        f"--preset={preset}",
        *(given.split(";") if isinstance(given, str) else given),
    ]
    # A shared folder would keep another preset's variables.
    settings.setdefault("build-dir", f"build/{preset}-{{wheel_tag}}")
    # CMake remembers this, and a smoke build must not outlast its command.
    settings.setdefault("cmake.define.HOTOPS_OPERATORS", "")
    return settings


def _taking_a_preset(hook: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(hook).bind(*args, **kwargs).arguments
        return hook(**{**given, "config_settings": with_preset(given.get("config_settings"))})

    return call


get_requires_for_build_wheel = _taking_a_preset(build.get_requires_for_build_wheel)
get_requires_for_build_editable = _taking_a_preset(build.get_requires_for_build_editable)
get_requires_for_build_sdist = _taking_a_preset(build.get_requires_for_build_sdist)
prepare_metadata_for_build_wheel = _taking_a_preset(build.prepare_metadata_for_build_wheel)
prepare_metadata_for_build_editable = _taking_a_preset(build.prepare_metadata_for_build_editable)
build_wheel = _taking_a_preset(build.build_wheel)
build_editable = _taking_a_preset(build.build_editable)
build_sdist = _taking_a_preset(build.build_sdist)
