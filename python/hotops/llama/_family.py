"""What a family of models states: its settings, its tensors' names, and its block."""

from typing import ClassVar

from hotops import Tensor
from hotops.llama._builder import Builder
from hotops.llama._names import NAMES
from hotops.llama._parts import Norm, Part
from hotops.llama._settings import Settings
from hotops.llama._sizes import Config


class Family(Config):
    """An instance is one model's settings. A family with more of them is a dataclass too."""

    model_type: ClassVar[str]  # in config.json
    architecture: ClassVar[str | None] = None  # in a GGUF file
    experts_setting: ClassVar[str | None] = None  # in config.json, if it has experts
    heeds: ClassVar[tuple[str, ...]] = ()  # settings that others ignore, or are refused for
    gguf_interleaves: ClassVar[bool] = False  # the converter reorders rows of queries and keys
    names: ClassVar[dict[str, tuple[str, str]]] = NAMES

    @classmethod
    def edit_folder(cls, values: dict[str, object]) -> None:
        """Changes the contents of config.json, before transformers completes them."""

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        """Gives the fields that are its own, or that it reads in its own way."""
        return {}

    def block(self, layer: Builder) -> list[Part]:
        raise NotImplementedError

    def ending(self, model: Builder) -> list[Part]:
        """Leaves the input of the vocabulary's projection in `State.wide`."""
        return [Norm(model, "final_norm")]

    def edit_logits(self, logits: Tensor) -> None:
        """For a family that scales or caps them."""
