"""Tables in Prometheus's text format. Its client takes some 15 µs for each sample, which would hold up every alert."""

from collections.abc import Mapping, Sequence

import polars as pl

col = pl.col


def families(rows: pl.DataFrame, labels: Sequence[str], meanings: Mapping[str, str], kind: str = "gauge") -> bytes:
    r"""A family for each column in `meanings`. A null has no sample, and an empty label is left out.

    >>> rows = pl.DataFrame({"rater": ['a "b"', "c"], "item": ["", "1"], "bias": [0.5, None]})
    >>> print(families(rows, ["rater", "item"], {"bias": "The mean gap"}).decode(), end="")
    # HELP raterwatch_bias The mean gap
    # TYPE raterwatch_bias gauge
    raterwatch_bias{rater="a \"b\""} 0.5
    """
    texts = {
        label: col(label).cast(pl.String).str.replace_many(["\\", '"', "\n"], ["\\\\", '\\"', "\\n"])
        for label in labels
    }
    pairs = (pl.when(texts[label] != "").then(f'{label}="' + texts[label] + '"') for label in sorted(labels))
    rows = rows.select(*meanings, _labels=pl.concat_str(pairs, separator=",", ignore_nulls=True))
    samples = rows.select(
        pl.concat_str(pl.lit(f"raterwatch_{name}{{"), "_labels", pl.lit("} "), col(name).cast(pl.Float64), pl.lit("\n"))
        .str.join()
        .alias(name)
        for name in meanings
    )
    return "".join(
        f"# HELP raterwatch_{name} {meanings[name]}\n# TYPE raterwatch_{name} {kind}\n{lines}"
        for name, lines in samples.row(0, named=True).items()
    ).encode()
