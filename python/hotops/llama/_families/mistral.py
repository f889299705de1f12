from hotops.llama._families.llama import Llama


class Mistral(Llama):
    model_type = "mistral"  # its GGUF files are Llama's
    heeds = ("sliding_window",)

    @classmethod
    def edit_folder(cls, values: dict[str, object]) -> None:
        if "layer_types" in values:
            values["model_type"] = "ministral"  # as transformers does when it reads a file
