"""What a family of models states: its settings, its tensors' names, and its block."""

from collections.abc import Mapping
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
    wrapper_type: ClassVar[str | None] = None  # of a model that has this one as its `text_config`
    architecture: ClassVar[str | None] = None  # in a GGUF file
    experts_setting: ClassVar[str | None] = None  # in config.json, if it has experts
    heeds: ClassVar[tuple[str, ...]] = ()  # settings that others ignore, or are refused for
    names: ClassVar[dict[str, tuple[str, str]]] = NAMES
    transposed: ClassVar[tuple[str, ...]] = ()  # float matrices that a folder has inputs first
    outgrows_float16: ClassVar[bool] = False  # so that is never its default dtype
    # What its GGUF files leave unsaid.
    gguf_interleaves: ClassVar[bool] = False  # the converter reorders rows of queries and keys
    gguf_window_period: ClassVar[int] = 0  # the last of so many layers has no window
    gguf_window_base: ClassVar[float | None] = None  # layers with a window turn by it, unscaled
    gguf_defaults: ClassVar[Mapping[str, object]] = {}  # for keys that older files lack

    @classmethod
    def edit_folder(cls, values: dict[str, object]) -> None:
        """Changes the contents of config.json, before transformers completes them."""

    @classmethod
    def read_own(cls, settings: Settings) -> dict[str, object]:
        """Gives the fields that are its own, or that it reads in its own way."""
        return {}

    def beginning(self, model: Builder) -> list[Part]:
        """Finds the embeddings in `State.residual`."""
        return []

    def block(self, layer: Builder) -> list[Part]:
        raise NotImplementedError

    def ending(self, model: Builder) -> list[Part]:
        """Leaves the input of the vocabulary's projection in `State.wide`."""
        return [Norm(model, "final_norm")]

    def edit_logits(self, logits: Tensor) -> None:
        """For a family that scales or caps them."""
