"""The columns of a warm start: those of the earlier fit, with the categories of the new rows too.

Two categories share a code only if they share one in the earlier model and in the new table. So the
earlier trees can still be expressed, and the new ones tell apart all that a first fit would:

    category   earlier   new table   joined
    a          0         -           0
    b          1         0           1
    c          -         1           2
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gputree.data.binning.binner import blank_bins, with_columns
from gputree.data.times import joined_times
from gputree.kernels.layouts import MAX_BINS, BinnedData
from gputree.model.schema import NO_CATEGORIES, Categories, Schema


def joined_schema(earlier: Schema, own: Schema) -> Schema:
    """``own`` describes the new table alone. A column that was blank may now be categorical."""
    categories = {}
    ordered = []
    for j in sorted(earlier.categories.keys() | (own.categories.keys() & earlier.blank)):
        old = earlier.categories.get(j, NO_CATEGORIES)
        new = own.categories.get(j, NO_CATEGORIES)
        if old.values and old.are_text != new.are_text:  # Binning converts these, or refuses them.
            new = NO_CATEGORIES
        if j in own.ordered and (j in earlier.ordered or not old.values):
            values = _on_one_scale(old.values, new.values)
            ordered.append(j)
        else:
            values = tuple(dict.fromkeys([*old.values, *new.values]))
            ordered += [j] * (j in earlier.ordered and values == old.values)
        categories[j] = _joined(values, old, new, j in ordered)
        if categories[j].n_codes > MAX_BINS:
            raise ValueError(
                f"With those of the earlier fit, column {earlier.name(j)!r} has over {MAX_BINS:,} "
                "categories to tell apart. Lower max_bins, or set warm_start=False."
            )
    blank = tuple(j for j in earlier.blank if j in own.blank)
    times = joined_times(earlier, own)
    return replace(earlier, categories=categories, ordered=tuple(ordered), blank=blank, times=times)


def _on_one_scale(old: tuple[Any, ...], new: tuple[Any, ...]) -> tuple[Any, ...]:
    """The new grades in their order. One that they lack follows the grade that it followed."""
    places = {value: place for place, value in enumerate(new)}
    place = min((places[value] for value in old if value in places), default=0) - 1
    for value in old:
        place = places.setdefault(value, place)
    return tuple(sorted(places, key=places.__getitem__))


def _joined(
    values: tuple[Any, ...], old: Categories, new: Categories, is_ordered: bool
) -> Categories:
    old_codes, new_codes = (dict(zip(*known, strict=True)) for known in (old, new))
    pairs = [(old_codes.get(value, -1), new_codes.get(value, -1)) for value in values]
    distinct = [pair for pair in dict.fromkeys(pairs) if pair != (-1, -1)]
    if not is_ordered:  # Where nothing is new, every code stays as it was.
        distinct.sort(key=lambda pair: (pair[0] < 0, pair))
    codes = {pair: code for code, pair in enumerate(distinct)}
    return Categories(values, tuple(codes.get(pair, -1) for pair in pairs))


def changed_columns(own: Schema, joined: Schema) -> list[int]:
    """The columns whose codes differ between a binned table and its ``joined_schema``."""
    either = sorted(own.categories.keys() | joined.categories.keys())
    return [j for j in either if own.categories.get(j) != joined.categories.get(j)]


def recoded_bins(bins: BinnedData, own: Schema, joined: Schema) -> BinnedData:
    """Bins that are on the host by columns, with the codes of ``joined`` in place of their own."""
    edges = [
        (bins.bin_upper_bounds[j, :n], bins.bin_centres[j, :n], bins.lossless[j])
        for j, n in enumerate(bins.n_bins)
    ]
    blank = blank_bins(edges, joined)
    by_column = bins.by_column.astype(blank.by_column.dtype)
    for j in changed_columns(own, joined):
        lookup = np.full(bins.n_bins[j] + 1, blank.n_bins[j])
        for own_code, code in _code_pairs(own, joined, j):
            lookup[own_code] = code
        by_column[j] = lookup[bins.by_column[j]]
    return with_columns(blank, by_column)


def _code_pairs(own: Schema, joined: Schema, j: int) -> set[tuple[int, int]]:
    if j in own.blank:
        return set()
    if j in own.categories and j in joined.categories:
        codes = dict(zip(*joined.categories[j], strict=True))
        met = ((value, code) for value, code in zip(*own.categories[j], strict=True) if code >= 0)
        pairs = {(code, codes.get(value, -1)) for value, code in met}
        if len(pairs) == own.categories[j].n_codes and all(code >= 0 for _, code in pairs):
            return pairs
    raise ValueError(
        f"These bins do not tell apart the values of column {own.name(j)!r} as the earlier fit "
        "does, so warm_start cannot go on from it. Pass the table itself, or bin it with the "
        "column's earlier type and a higher max_bins."
    )
