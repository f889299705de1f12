from typing import Any, TypeAlias

# Frameworks share no base class, and a raw DLPack capsule has no attributes to describe.
TensorLike: TypeAlias = Any
