"""One file for each family of models."""

from hotops.llama._families.gemma2 import Gemma2
from hotops.llama._families.gemma3 import Gemma3
from hotops.llama._families.glm4_moe import Glm4Moe
from hotops.llama._families.gpt_oss import GptOss
from hotops.llama._families.granite import Granite
from hotops.llama._families.llama import Llama
from hotops.llama._families.mistral import Mistral
from hotops.llama._families.mixtral import Mixtral
from hotops.llama._families.olmo2 import Olmo2
from hotops.llama._families.phi3 import Phi3
from hotops.llama._families.qwen2 import Qwen2
from hotops.llama._families.qwen3 import Qwen3
from hotops.llama._families.qwen3_moe import Qwen3Moe
from hotops.llama._families.smollm3 import SmolLm3
from hotops.llama._family import Family

FAMILIES: list[type[Family]] = [
    *(Llama, Mistral, Mixtral, Qwen2, Qwen3, Qwen3Moe, Gemma2, Gemma3),
    *(Phi3, Granite, SmolLm3, Olmo2, Glm4Moe, GptOss),
]
