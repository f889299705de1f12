"""Fetches a model's files by name, since a mirror of the hub may serve files and no listing."""

from functools import partialmethod
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import tqdm

from hotops.llama._files import CheckpointError

# A bar that waits a second shows a real download, and nothing for a small file.
_PatientBar = type("PatientBar", (tqdm,), {"__init__": partialmethod(tqdm.__init__, delay=1)})


class Download:
    """Files of one commit of a model, which the hub's cache keeps in one folder."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._folder: Path | None = None
        self._absence: Exception | None = None  # why the first file that is missing is so
        self._has_downloaded = self._is_unreachable = False

    def fetch(self, name: str, *, required: bool = False) -> Path | None:
        """Gives None if the model lacks the file, or without a hub if the cached copy does."""
        commit = self._folder.name if self._folder else None
        try:
            cached = huggingface_hub.try_to_load_from_cache(self._model, name, revision=commit)
            if commit and cached is not None and not isinstance(cached, str) and not required:
                return None  # the cache remembers that this commit lacks it
            found = huggingface_hub.hf_hub_download(
                self._model,
                name,
                revision=commit,
                local_files_only=self._is_unreachable,
                tqdm_class=_PatientBar,
            )
        except EntryNotFoundError as error:
            # The client takes a mirror's bare 404 for a failure to connect.
            is_local = isinstance(error, LocalEntryNotFoundError)
            self._is_unreachable = is_local and _status(error.__cause__) not in (403, 404)
            # A copy that was still being filled cannot tell which files the model has.
            if required or (self._is_unreachable and self._has_downloaded):
                raise self._failure(name, error) from error
            self._absence = self._absence or error
            return None
        except Exception as error:  # the hub's errors and its HTTP client's share no base class
            raise self._failure(name, error) from error
        self._has_downloaded |= found != cached
        self._folder = Path(found).parents[name.count("/")]
        return Path(found)

    def folder(self) -> Path:
        if self._folder is None:
            self.fetch("config.json")
        if self._folder is None:
            raise self._failure("its files", self._absence) from self._absence
        return self._folder

    def _failure(self, what: str, cause: BaseException | None) -> CheckpointError:
        if isinstance(cause, LocalEntryNotFoundError):
            cause = cause.__cause__ or cause
        return CheckpointError(
            f"'{self._model}' is not a folder, and {what} could not be downloaded: {cause}"
        )


def _status(error: BaseException | None) -> int | None:
    return error.response.status_code if isinstance(error, HfHubHTTPError) else None
