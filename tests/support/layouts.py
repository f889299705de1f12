"""Ways to lay a tensor out in memory, and hypothesis strategies for them and for shapes."""

from dataclasses import dataclass

from hypothesis import strategies as st


@dataclass(frozen=True)
class Layout:
    """A recipe for the strides of any shape. Axes are negative; absent ones are ignored."""

    innermost: tuple[int, ...] = ()  # axes from the smallest stride up; the rest are row-major
    stepped: tuple[int, ...] = ()  # axes that take every second element
    flipped: tuple[int, ...] = ()  # axes with a negative stride
    broadcast: tuple[int, ...] = ()  # axes with stride 0
    padding: int = 0  # unused elements after each axis
    offset: int = 0  # elements past a 64-byte boundary

    def unsigned_strides(self, shape):
        """The strides in elements before any axis is flipped."""
        axes = range(-1, -len(shape) - 1, -1)
        order = [axis for axis in self.innermost if axis in axes]
        order += [axis for axis in axes if axis not in order]
        strides, extent = [0] * len(shape), 1
        for axis in order:
            if axis not in self.broadcast:
                strides[axis] = extent * (2 if axis in self.stepped else 1)
                extent = strides[axis] * max(shape[axis], 1) + self.padding
        return tuple(strides)


CONTIGUOUS = Layout()
WRITABLE_LAYOUTS = {
    "contiguous": CONTIGUOUS,
    "transposed": Layout(innermost=(-2,)),
    "padded": Layout(padding=3),
    "stepped": Layout(stepped=(-1,)),
    "reversed": Layout(flipped=(-1, -2)),
    "offset": Layout(offset=1),
}
LAYOUTS = {
    **WRITABLE_LAYOUTS,
    "broadcast-rows": Layout(broadcast=(-2,)),
    "broadcast-columns": Layout(broadcast=(-1,)),
}


def layouts(writable=False):
    """Any layout; a writable one has no broadcast axis. The common ones come up most."""
    axes = st.lists(st.integers(-4, -1), max_size=2, unique=True).map(tuple)
    mixed = st.builds(
        Layout,
        innermost=axes,
        stepped=axes,
        flipped=axes,
        broadcast=st.just(()) if writable else st.just(()) | axes,
        padding=st.integers(0, 3),
        offset=st.integers(0, 9),
    )
    named = WRITABLE_LAYOUTS if writable else LAYOUTS
    return st.one_of(st.just(CONTIGUOUS), st.sampled_from(list(named.values())), mixed)


def widths(allow_empty=True):
    """Lengths of a last axis, on both sides of every vector width."""
    lengths = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 46, 63, 64, 65, 80, 129]
    return st.sampled_from(lengths + [0] * allow_empty)


@st.composite
def shapes(draw, min_rank=0, max_rank=4, allow_empty=True):
    """Small shapes, with 0-d and empty ones among them."""
    rank = draw(st.integers(min_rank, max_rank))
    if rank == 0:
        return ()
    sides = st.sampled_from([1, 2, 3, 4, 5] * 3 + [0] * allow_empty)
    return (*(draw(sides) for _ in range(rank - 1)), draw(widths(allow_empty)))


@st.composite
def broadcastable_to(draw, shape):
    """`shape` itself, or with leading axes dropped and others shrunk to 1."""
    if not draw(st.booleans()):
        return tuple(shape)
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(1 if draw(st.booleans()) else length for length in kept)
