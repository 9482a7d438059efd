"""Files larger than the memory limit, and a local cluster.

    python -m tests.benchmarks.scale files growth cluster [--folder DIR]

The files take up to 5 GB of the folder at a time.
"""

import argparse
import os
import re
import shutil
import tempfile
import tracemalloc
from contextlib import contextmanager
from functools import partial
from itertools import product
from math import prod
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import zarr
from distributed import Client
from numpy.lib.format import open_memmap

import invariantc as ic
from invariantc.models import Tucker
from invariantc.runtime.cluster import local_cluster
from tests.benchmarks.timing import header, row, timed, turns, verdict

FORMATS = "npy", "hdf5", "zarr"
CHUNK = 100
UNITS = {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}


@contextmanager
def planted_file(folder, kind, shape, chunk=CHUNK):
    """A file with a spike of strength 2 n^(3/4), written slab by slab, and the spike's vectors."""
    random = np.random.default_rng(0)
    vectors = [v / np.linalg.norm(v) for v in map(random.standard_normal, shape)]
    face = 2 * prod(shape) ** 0.25 * np.outer(*vectors[1:])

    def fill(array):
        for start in range(0, shape[0], CHUNK):
            weights = vectors[0][start : start + CHUNK]
            slab = random.standard_normal((len(weights), *shape[1:]))
            for layer, weight in zip(slab, weights):
                layer += weight * face
            array[start : start + CHUNK] = slab

    path = Path(folder, f"planted.{kind}")
    if kind == "npy":
        fill(open_memmap(path, "w+", np.float64, shape))
    elif kind == "hdf5":
        with h5py.File(path, "w") as file:
            fill(file.create_dataset("X", shape, np.float64))
    else:
        fill(zarr.create_array(path, shape=shape, dtype=np.float64, chunks=(chunk,) * 3))
    os.sync()
    try:
        yield path, vectors
    finally:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def files_of(path):
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def read_bytes(path):
    """The least that reading can take: the bytes, into one buffer that stays in cache."""
    buffer = bytearray(2**22)
    for name in files_of(path):
        with open(name, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def read_entries(path):
    """Reading by the format's own library, a slice or a chunk at a time."""
    if path.suffix == ".zarr":
        array = zarr.open_array(path, mode="r")
        for numbers in np.ndindex(array.cdata_shape):
            array.blocks[numbers]
    elif path.suffix == ".hdf5":
        with h5py.File(path) as file:
            for _ in file["X"]:
                pass
    else:
        for layer in np.load(path, mmap_mode="r"):
            layer.copy()


def uncached(call, path):
    """The call after the system was told to forget the file."""
    for name in files_of(path):
        with open(name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return call()


def traced(call):
    """The value, the seconds, and the peak of allocated memory."""
    tracemalloc.start()
    try:
        seconds, value = timed(call)
        return value, seconds, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def on_file(function, path, **options):
    return function(ic.load(path), **options)


def melon_pass(path, limit):
    calls = {
        "bytes": partial(read_bytes, path),
        "library": partial(read_entries, path),
        "evaluate": partial(on_file, partial(ic.evaluate, ic.melon()), path, memory_limit=limit),
        "detect": partial(on_file, ic.detect, path, graph=ic.melon(), sigma=1, memory_limit=limit),
    }
    for state in "cached", "from disk":
        if state == "from disk":
            calls = {name: partial(uncached, call, path) for name, call in calls.items()}
        times, _ = turns(calls, 2 if path.is_dir() else 5)
        # Compressed bytes are not yet entries. Otherwise the faster way to read is the peer.
        reading = times["library"] if path.is_dir() else min(times["library"], times["bytes"])
        ratios = [times[name] / reading for name in ("evaluate", "detect")]
        cells = [f"{ratio:.2f}× ({verdict(ratio <= 1.5)})" for ratio in ratios]
        row(path.suffix, f"melon, {state}", f"reading takes {reading:.2f} s", *cells)


def files(folder, options):
    shape = (options.size - 10, options.size, options.size + 10)
    limit = prod(shape)  # in bytes, so an eighth of the file
    print(f"\nShape {shape}: {8 * prod(shape) / 1e9:.2f} GB under {limit / 1e6:.0f} MB")
    header("Format", "Work", "Result", "Time; melon: evaluate", "Peak memory; melon: detect")
    for kind in options.formats:
        with planted_file(folder, kind, shape) as (path, vectors):
            melon_pass(path, limit)
            if options.melon_only:
                continue

            def overlap(found, vectors=vectors):
                return f"overlap {min(abs(u @ v) for u, v in zip(vectors, found)):.3f}"

            tucker = Tucker(1, memory_limit=limit)
            runs = {
                "detect": (
                    partial(ic.detect, memory_limit=limit),
                    lambda d: f"z = {d.z_score:.0f}",
                ),
                "recover": (partial(ic.recover, memory_limit=limit), lambda r: overlap(r.vectors)),
                "Tucker": (tucker.fit, lambda m: overlap([f[:, 0] for f in m.factors_])),
            }
            for name, (function, describe) in runs.items():
                found, seconds, peak = traced(partial(on_file, function, path))
                memory = f"{peak / 1e6:.0f} MB ({verdict(peak <= limit)})"
                row(kind, name, describe(found), f"{seconds:.0f} s", memory)


def explained(text, title):
    number, unit = re.search(rf"{title}: (?:about )?([\d.]+) (\w+)", text).groups()
    return float(number) * UNITS[unit]


def growth(folder, options):
    sizes = round(options.size / 10 ** (1 / 3)), options.size
    limit, found = sizes[0] ** 3, {}
    T, v = ic.Tensor(3), ic.Tensor(1, name="v")
    i, j, k = ic.indices("i j k")
    works = {
        "melon": ic.melon(),
        "power step": ic.contract(T[i, j, k] * v[j] * v[k], out=i),
        "pillow": ic.pillow(1),
    }
    for kind, size in product(FORMATS[1:], sizes):
        with planted_file(folder, kind, (size,) * 3, CHUNK // 2) as (path, vectors):
            for name, what in works.items():
                operands = {"T": ic.load(path)} | (
                    {"v": vectors[1]} if name == "power step" else {}
                )
                shapes = {name: array.shape for name, array in operands.items()}
                program = ic.compile(what, shapes, memory_limit=limit)
                text, call = program.explain(**operands), partial(program, **operands)
                seconds, peak = turns({"run": call}, 2)[0]["run"], traced(call)[2]
                figures = explained(text, "time"), seconds, explained(text, "peak memory"), peak
                found.setdefault(f"{name}, {kind}", []).append(figures)
    print(f"\nFrom n = {sizes[0]} to {sizes[1]}, under {limit / 1e6:.0f} MB")
    header("Program", "Time, explained", "Measured", "Memory, explained", "Measured")
    for name, (small, large) in found.items():
        times = (f"{b / a:.1f}× ({a:.2g} to {b:.2g} s)" for a, b in zip(small[:2], large))
        peaks = (f"{a / 1e6:.1f} to {b / 1e6:.1f} MB" for a, b in zip(small[2:], large[2:]))
        row(name, *times, *peaks)


def cluster(folder, options):
    shape = (options.cluster_size,) * 3
    header("Chunks", "One worker", "Two workers", "Speed-up", "Target 1.6")
    with (
        planted_file(folder, "hdf5", shape) as (path, _),
        local_cluster(1) as one,
        local_cluster(2) as two,
        Client(one, set_as_default=False) as first,
        Client(two, set_as_default=False) as second,
    ):

        def tetrahedron(client, chunks):
            with client.as_current():
                array = da.from_array(ic.load(path), chunks, name=False, inline_array=True)
                return ic.evaluate(ic.tetrahedron(), array)

        expected = ic.evaluate(ic.tetrahedron(), np.asarray(ic.load(path)))
        for chunks in (shape[0] // 8, -1, -1), shape[0] // 4, -1:
            calls = {k: partial(tetrahedron, c, chunks) for k, c in ((1, first), (2, second))}
            times, values = turns(calls, 3)
            np.testing.assert_allclose(list(values.values()), expected, rtol=1e-9)
            gain = times[1] / times[2]
            row(
                chunks,
                f"{times[1]:.1f} s",
                f"{times[2]:.1f} s",
                f"{gain:.2f}",
                verdict(gain >= 1.6),
            )


def main():
    parts = {part.__name__: part for part in (files, growth, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--folder", help="where the files go; it should be on a disk")
    parser.add_argument("--size", type=int, default=800)
    parser.add_argument("--cluster-size", type=int, default=200)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--melon-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for name in options.parts:
            parts[name](folder, options)


if __name__ == "__main__":
    main()
