"""scikit-build-core, with one more setting: `pip install . -C preset=NAME`."""

from __future__ import annotations

import json
from pathlib import Path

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


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    return build.get_requires_for_build_wheel(with_preset(config_settings))


def get_requires_for_build_editable(config_settings: Settings | None = None) -> list[str]:
    return build.get_requires_for_build_editable(with_preset(config_settings))


def get_requires_for_build_sdist(config_settings: Settings | None = None) -> list[str]:
    return build.get_requires_for_build_sdist(with_preset(config_settings))


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    return build.prepare_metadata_for_build_wheel(metadata_directory, with_preset(config_settings))


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    return build.prepare_metadata_for_build_editable(
        metadata_directory, with_preset(config_settings)
    )


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    return build.build_wheel(wheel_directory, with_preset(config_settings), metadata_directory)


def build_editable(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    return build.build_editable(wheel_directory, with_preset(config_settings), metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    return build.build_sdist(sdist_directory, with_preset(config_settings))
