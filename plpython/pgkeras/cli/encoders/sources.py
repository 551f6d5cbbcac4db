"""Where a model's files lie: in a folder, or on the Hugging Face Hub."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, constants, hf_hub_download, metadata_load, scan_cache_dir

from pgkeras.cli.encoders import documents
from pgkeras.cli.process import CommandError
from pgkeras.spec import serialiser


class Files(ABC):
    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def find(self, file: str) -> Path | None: ...

    def card(self) -> dict[str, Any]:
        """Return the metadata that names other models on the hub. A folder is used without them."""
        return {}

    def document(self, file: str, shape: Any, required: bool = False) -> Any:
        """Read a JSON file that has a shape from documents.py. A missing file gives an empty object."""
        path = self.find(file)
        if path is None:
            if required:
                raise CommandError(f"{self.name} has no file {file}", "Fetch all the model's files and folders.")
            return {}
        try:
            return self._checked(file, shape, json.loads(path.read_bytes()))
        except (ValueError, RecursionError) as error:
            raise CommandError(f"{file} of {self.name} is not JSON: {error}") from None

    def _checked(self, file: str, shape: Any, document: Any) -> Any:
        try:
            return serialiser.reader(shape)(document)
        except serialiser.MismatchError as error:
            raise CommandError(f"{file} of {self.name} is malformed: {error}") from None


class Folder(Files):
    def find(self, file: str) -> Path | None:
        path = Path(self.name, file)
        return path if path.is_file() else None


class Repository(Files):
    """A model on the hub. With HF_HUB_OFFLINE=1, it has the files that are in the hub's cache."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        super().__init__(name)
        try:
            if constants.HF_HUB_OFFLINE:
                self._files = _cached_files(name, revision or "main")
            else:
                self._files = {each.rfilename for each in HfApi().model_info(name, revision=revision).siblings or []}
        except Exception as error:  # The hub's HTTP library, and so its errors, differ from release to release.
            reason = str(error).strip().partition("\n")[0]
            raise CommandError(
                f"{name} is neither a folder nor a model that the Hugging Face Hub gives: {reason}",
                "On a machine with no network, pass a folder with the model's files, "
                "or set HF_HUB_OFFLINE=1 for a model that this command has fetched before.",
            ) from None
        self._revision = revision

    def find(self, file: str) -> Path | None:
        if file not in self._files:
            return None
        try:
            return Path(hf_hub_download(self.name, file, revision=self._revision))
        except Exception as error:
            raise CommandError(f"could not download {file} of {self.name}: {error}") from None

    def card(self) -> dict[str, Any]:
        path = self.find("README.md")
        if path is None and constants.HF_HUB_OFFLINE:
            raise CommandError(
                f"the cache has neither modules.json nor README.md of {self.name}, so its settings are unknown",
                "Run this once without HF_HUB_OFFLINE, or pass --pooling, --max-tokens and --normalize.",
            )
        try:
            card = (metadata_load(path) or {}) if path else {}
        except Exception as error:
            raise CommandError(f"README.md of {self.name} has no sound metadata: {error}") from None
        return dict(self._checked("README.md", documents.Card, card))


def _cached_files(name: str, revision: str) -> set[str]:
    for repository in scan_cache_dir(constants.HF_HUB_CACHE).repos:
        for cached in repository.revisions:
            if (repository.repo_type, repository.repo_id) == ("model", name) and revision in (
                cached.commit_hash,
                *cached.refs,
            ):
                return {each.file_path.relative_to(cached.snapshot_path).as_posix() for each in cached.files}
    raise LookupError("HF_HUB_OFFLINE is set, and it is not in the cache")


def files_at(source: str, revision: str | None) -> Files:
    if Path(source).is_dir():
        return Folder(source)
    if Path(source).exists() or source.startswith((".", "/", "~")):
        raise CommandError(f"{source} is not a folder", "Pass the folder that holds tokenizer.json, or a hub name.")
    return Repository(source, revision)
