"""Brownian paths that depend only on the seed, the member and the process.

An interval has an increment W and a space-time Levy area H, which is the mean of the path's deviation from its chord.
The roots are [0, m], [m, 2m], [2m, 4m], ... An interval is halved by the exact conditional law, with normal
deviates whose counters are its level and its index. Steps that differ by a power of two therefore see the same path.
"""

import math

from neurodyn.engine.compiled.noise.normals import draw_normals
from neurodyn.engine.noise.state import BLOCK_LENGTH, BRIDGE_DEPTH, BrownianTree
from neurodyn.engine.state import VECTOR_WIDTH
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.simd import Vec, load, splat, store
from neurodyn.native.struct import Floats, Ints

# A counter has the level from bit 52 on, these flags, and a quarter of the interval's index.
_LEVEL_BIAS, _AREA_FLAG, _ROOT_FLAG = 1100, 1 << 51, 1 << 50
_AREA_DEVIATION = math.sqrt(1 / 12)

_draw_normals = compile_function(draw_normals)


@inline_function
def _draw_block(tree: BrownianTree, level: int, low_bits: int, offsets: Ints, row: int) -> None:
    normals = offset_pointer(tree.normals, 4 * row * tree.size)
    _draw_normals(tree.seed, (level + _LEVEL_BIAS) << 52 | low_bits, offsets, tree.keys, normals, tree.size)


@inline_function
def _halve_interval(w: Vec, h: Vec, z: Vec, n: Vec, root_length: float) -> tuple[Vec, Vec, Vec]:
    """For the deviates `z` and `n`: the halves have the increments w/2 +- a and the areas b +- c. Returns a, b, c."""
    z = z * (0.25 * root_length)
    return 1.5 * h + z, 0.25 * h - 0.5 * z, n * (0.5 * _AREA_DEVIATION * root_length)


@compile_function
def _refine_block(tree: BrownianTree, row: int, block: int, first_parent: int, adds_areas: bool) -> None:
    """Fill `row` with its block number `block`, by halving four intervals of the next row from `first_parent` on.

    With `adds_areas` the increments are kept, since computing them again beside the areas may round them differently.
    """
    size, level, has_areas = tree.size, tree.leaf_level + row + 1, row > 0 or adds_areas or tree.has_areas != 0
    _draw_block(tree, level, block, tree.zero_offsets, 0)
    if has_areas:
        _draw_block(tree, level, _AREA_FLAG | block, tree.zero_offsets, 1)
    increments, areas, normals, root_length = tree.increments, tree.areas, tree.normals, tree.root_lengths[row + 1]
    for j in range(first_parent, 4):
        parent, child = ((row + 1) * BLOCK_LENGTH + 4 * (block & 1) + j) * size, (row * BLOCK_LENGTH + 2 * j) * size
        for i in range(0, size, VECTOR_WIDTH):
            w, z, n = load(increments, parent + i), load(normals, j * size + i), load(normals, (4 + j) * size + i)
            a, b, c = _halve_interval(w, load(areas, parent + i), z, n, root_length)
            if not adds_areas:
                store(increments, child + i, 0.5 * w + a)
                store(increments, child + size + i, 0.5 * w - a)
            if has_areas:
                store(areas, child + i, b + c)
                store(areas, child + size + i, b - c)


@compile_function
def start_tree(tree: BrownianTree) -> None:
    """Fill every row with its first block. From the absolute level 0 up, the first two intervals come from roots."""
    size, normals, totals = tree.size, tree.normals, tree.node_values
    for level in range(tree.leaf_level + tree.level_count):
        _draw_block(tree, level, _ROOT_FLAG, tree.zero_offsets, 0)
        root_length, first = math.sqrt(tree.mantissa * 2.0**level), (level - tree.leaf_level) * BLOCK_LENGTH * size
        for i in range(0, size, VECTOR_WIDTH):
            w, h = load(totals, i), load(totals, size + i)
            if level == 0:
                w, h = root_length * load(normals, i), (root_length * _AREA_DEVIATION) * load(normals, size + i)
            next_w = root_length * load(normals, 2 * size + i)
            next_h = (root_length * _AREA_DEVIATION) * load(normals, 3 * size + i)
            store(totals, i, w + next_w)
            store(totals, size + i, 0.5 * (h + next_h) + 0.25 * (w - next_w))
            if first < 0:
                store(tree.root_values, 2 * level * size + i, w)
                store(tree.root_values, (2 * level + 1) * size + i, h)
            else:
                store(tree.increments, first + i, w)
                store(tree.areas, first + i, h)
                store(tree.increments, first + size + i, next_w)
                store(tree.areas, first + size + i, next_h)
    for row in range(tree.level_count - 2, -1, -1):
        _refine_block(tree, row, 0, int(tree.leaf_level + row >= 0), False)


@compile_function
def advance_tree(tree: BrownianTree, block: int) -> None:
    """Replace the block before the positive number `block` in row 0 by that block."""
    top_row = 0
    while not block >> top_row & 1:
        top_row += 1
    for row in range(top_row, -1, -1):
        _refine_block(tree, row, block >> row, 0, False)


@compile_function
def ensure_areas(tree: BrownianTree, cell: int) -> None:
    """Compute the areas of the block of `cell`, unless row 0 always has them."""
    if not tree.has_areas:
        _refine_block(tree, 0, cell // BLOCK_LENGTH, int(cell < BLOCK_LENGTH and tree.leaf_level >= 0), True)


@compile_function
def evaluate_bridge(tree: BrownianTree, cell: int, positions: Floats) -> None:
    """Set `tree.end_values` for the `positions` of the lanes in `cell`, whose area must be in row 0."""
    size, nodes, values, normals = tree.size, tree.node_values, tree.end_values, tree.normals
    first, width, root_length = cell % BLOCK_LENGTH * size, 1.0, tree.root_lengths[0]
    is_inside = False
    for i in range(size):
        position = positions[i % VECTOR_WIDTH]
        nodes[i], nodes[size + i], nodes[2 * size + i] = tree.increments[first + i], tree.areas[first + i], position
        values[i], values[size + i], tree.node_indices[i] = 0.0, 0.0, cell
        is_inside |= 0.0 < position < 1.0
    for depth in range(BRIDGE_DEPTH):
        if not is_inside:
            break
        level, is_inside = tree.leaf_level - depth, False
        for i in range(size):
            tree.node_offsets[i] = tree.node_indices[i] >> 2
        _draw_block(tree, level, 0, tree.node_offsets, 0)
        _draw_block(tree, level, _AREA_FLAG, tree.node_offsets, 1)
        for i in range(size):
            index, w, h, position = tree.node_indices[i], nodes[i], nodes[size + i], nodes[2 * size + i]
            if position == 1.0:  # its node stays the whole cell
                continue
            z, n = normals[(index & 3) * size + i], normals[(4 + (index & 3)) * size + i]
            a, b, c = _halve_interval(w, h, z, n, root_length)
            left_w, left_h, is_right = 0.5 * w + a, b + c, position >= 0.5
            if level > 0 and index == 0:  # roots
                left_w, left_h = _get_first_half(tree, level, i)
                a, c = left_w - 0.5 * w, 0.0
                b = 2.0 * h - a - left_h
            if is_right:
                values[size + i] += 0.5 * width * (values[i] + 0.5 * left_w + left_h)
                values[i] += left_w
            nodes[i], nodes[size + i] = (0.5 * w - a, b - c) if is_right else (left_w, left_h)
            nodes[2 * size + i], tree.node_indices[i] = 2.0 * position - is_right, 2 * index + is_right
            is_inside |= nodes[2 * size + i] > 0.0
        width, root_length = 0.5 * width, root_length * math.sqrt(0.5)
    for i in range(size):
        w, position = nodes[i], nodes[2 * size + i]
        if position == 1.0:
            values[i], values[size + i] = w, 0.5 * w + nodes[size + i]
        elif position > 0.0:
            h = nodes[size + i]  # the expected path in the node is a parabola
            values[size + i] += width * position * (values[i] + position * (0.5 * w + (3.0 - 2.0 * position) * h))
            values[i] += position * (w + 6.0 * (1.0 - position) * h)


@inline_function
def _get_first_half(tree: BrownianTree, level: int, i: int) -> tuple[float, float]:
    """W and H of the first interval of the absolute level `level` - 1, which is not negative."""
    return tree.root_values[2 * (level - 1) * tree.size + i], tree.root_values[(2 * level - 1) * tree.size + i]


@inline_function
def reset_bridge(tree: BrownianTree) -> None:
    for i in range(0, 2 * tree.size, VECTOR_WIDTH):
        store(tree.start_values, i, splat(0.0))
