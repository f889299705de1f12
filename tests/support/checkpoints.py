"""Real checkpoints for tests."""

from pathlib import Path

import pytest

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_NOT_SERVED = "the hub does not serve"


def fetch_checkpoint(name, files=_FILES):
    """The model's folder, from the cache or else the hub. Skips if the hub does not serve it."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(name, file) for file in files]
    if not all(isinstance(path, str) for path in paths):
        try:
            paths = [hf_hub_download(name, file) for file in files]
        except Exception as error:
            if not (reason := _why_not_served(error)):
                raise
            pytest.skip(f"{_NOT_SERVED} {name} here ({reason})")
    return Path(paths[0]).parent


def _why_not_served(error):
    """None for any other failure, such as a server's error, a broken download or a full disk."""
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    got_no_file = isinstance(error, LocalEntryNotFoundError)
    cause = (error.__cause__ or error) if got_no_file else error
    if isinstance(cause, HfHubHTTPError):
        status = cause.response.status_code
        return f"HTTP {status}" if status in (401, 403, 404) else None
    # The hub's versions have different HTTP clients, whose errors share only the name.
    return type(cause).__name__ if got_no_file or type(error).__name__ == "ProxyError" else None


def pytest_terminal_summary(terminalreporter):
    reasons = [report.longrepr[2] for report in terminalreporter.stats.get("skipped", ())]
    for reason in sorted({reason for reason in reasons if _NOT_SERVED in reason}):
        line = f"{reasons.count(reason)} tests of a real model did not run: "
        terminalreporter.write_line(line + reason.removeprefix("Skipped: "), yellow=True, bold=True)
