"""Damage small valid files at random, and count what reading them does.

    python -m tests.benchmarks.fuzz_binary --cases 500

Each case runs in a forked process, under a cap on time and memory. It must end in a tensor or an
``InvariantError``. Any other case is copied to ``--keep``, and makes the exit status 1. HDF5 files
are changed through h5py, since their bytes are parsed by that library alone. It needs Linux.
"""

import argparse
import json
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import sys
import traceback
import warnings
import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from functools import partial
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numcodecs
import numpy as np
import psutil
import scipy.io
import scipy.sparse
import xarray

import invariantc as ic
from tests import files

SECONDS = 10
ADDRESS_SPACE = 4 * 2**30  # bytes beyond those at the start
BLOW_UP = 300 * 2**20  # resident bytes beyond those at the start
MOST_READ = 10**4  # entries; of a tensor that claims more, only a corner is read
OUTCOMES = ["tensor", "refused", "other error", "blow-up", "hang", "crash"]

X = files.tensor()
EDGES = [0, 1, 2, 3, 5, 7, 8, 14, 15, 127, 255, 2**16 - 1, 2**16, 10**7, 2**28, 2**31 - 1, 2**31]
EDGES += [2**32 - 1]
JSON_VALUES = [None, True, -1, 0, 1, 0.5, 10**4, 10**9, 2**70, "", "NaN", "|O", "<U99999999", "../"]
JSON_VALUES += [[], {}, [0], [1, 1, 1], [900] * 3, [10**9] * 3, [[1]], ["a", "a", "a"], {"id": 3}]
ARRAYS = [np.zeros(0), np.float64("nan"), np.int64(-1), np.int64(10**9), np.ones((2, 2, 2, 2))]
ARRAYS += [np.array([1e9, 1e9, 1e9]), np.array([3, -4, 0]), np.bytes_("text"), np.ones(3) * 1j]
MATLAB = {
    "X": X,
    "T": {"data": X, "size": np.float64(X.shape)},
    "S": {"subs": np.argwhere(X > 9) + 1.0, "vals": X[X > 9][:, None], "size": np.float64(X.shape)},
    "D": files.pls_fields(
        X,
        label={0: (np.array(["a", "b", "c"]), "who")},
        axisscale={1: (np.arange(4.0), "nm")},
        include={2: (np.float64([1, 2, 5]), "")},
    ),
    "L": X > 0,
}


def changed_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, kind = rng.randrange(len(data) or 1), rng.random()
        if kind < 0.45:
            at -= at % 4
            data[at : at + 4] = rng.choice(EDGES).to_bytes(4, rng.choice(["little", "big"]))
        elif kind < 0.8:
            data[at : at + 1] = [rng.choice([rng.randrange(20), rng.randrange(256)])]
        elif kind < 0.88:
            data[at : at + 1] = rng.choice([b"9", b"999999999", b"-1", b"0", b"(", b"'O'"])
        elif kind < 0.95:
            data[at : at + rng.choice([0, 8])] = rng.choice([b"", data[at : at + 16]])
        else:
            del data[at:]
    return bytes(data)


def changed_json(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(JSON_VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = changed_json(value[key], rng)
    return value


def change_file(path, rng):
    path.write_bytes(changed_bytes(path.read_bytes(), rng))


def change_then_compress(path, rng):
    """Each variable of a MAT-file, so that the damage passes the checksum."""
    data, start, parts = path.read_bytes(), 128, []
    while start < len(data):
        parts.append(data[start : start + 8 + struct.unpack_from("<I", data, start + 4)[0]])
        start += len(parts[-1])
    at = rng.randrange(len(parts))
    parts[at] = changed_bytes(parts[at], rng)
    packed = [struct.pack("<II", 15, len(part)) + part for part in map(zlib.compress, parts)]
    path.write_bytes(data[:128] + b"".join(packed))


def change_zip(path, rng):
    if rng.random() < 0.4:
        return change_file(path, rng)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice(list(members))
    members[name] = changed_bytes(members[name], rng)
    with zipfile.ZipFile(path, "w", rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as new:
        for name, data in members.items():
            new.writestr(name, data)


def change_archive(path, rng):
    if rng.random() < 0.4:
        return change_zip(path, rng)
    with np.load(path) as archive:
        arrays = {name: archive[name] for name in archive if name != "contents"}
    name = rng.choice(list(arrays))
    if (text := str(arrays.pop(name))).startswith("{"):
        arrays[name] = json.dumps(changed_json(json.loads(text), rng))
    elif rng.random() < 0.9:
        arrays[name] = rng.choice(ARRAYS)
    np.savez(path, **arrays)


def change_store(path, rng):
    members = sorted(member for member in path.rglob("*") if member.is_file())
    metadata = [each for each in members if each.name in (".zarray", ".zattrs", "zarr.json")]
    if rng.random() < 0.45:
        return change_file(rng.choice(members), rng)
    member = rng.choice(metadata)
    member.write_text(json.dumps(changed_json(json.loads(member.read_text()), rng)))


def change_tree(path, rng):
    with h5py.File(path, "r+") as file:
        names = []
        file.visit(names.append)
        name, kind = rng.choice([n for n in names if "#" not in n] * 3 + names), rng.random()
        attributes = dict(file[name].attrs)
        if kind < 0.3:
            key = rng.choice(["class", "empty", "sparse", "object_decode"])
            values = [*ARRAYS, *map(np.bytes_, ["char", "cell", "logical", "struct"])]
            file[name].attrs[f"MATLAB_{key}"] = rng.choice(values)
            return
        del file[name]
        if kind < 0.45:
            file[name] = file[f"{name}/"[: name.rfind("/") + 1] or "/"]
            file[f"{name} again"] = file[name]
        elif kind < 0.55:
            file[name] = h5py.SoftLink("/" + rng.choice(names))
        elif kind < 0.7:
            shape = rng.choice([(10**8, 1), (2, 10**8), (10**6,) * 3])
            dtype = rng.choice(["f8", "u2", "u8", h5py.ref_dtype])
            file.create_dataset(name, shape, dtype, chunks=True).attrs.update(attributes)
        elif kind < 0.95:
            file.create_dataset(name, data=rng.choice(ARRAYS)).attrs.update(attributes)


def mat5(path):
    objects = {"D": files.matlab_object(MATLAB["D"], "dataset")}
    scipy.io.savemat(path, MATLAB | objects | {"M": scipy.sparse.csc_array(X[0])})


def mat4(path):
    scipy.io.savemat(path, {"X": X[0], "M": scipy.sparse.csc_array(X[0, :2]), "T": "a"}, format="4")


def mat73(path):
    matrix = scipy.sparse.csc_array(X[0])
    files.mat73(path, MATLAB | {"M": {}})
    with h5py.File(path, "r+") as file:
        file["M"].update(data=matrix.data, ir=matrix.indices, jc=matrix.indptr)
        file["M"].attrs["MATLAB_sparse"] = np.uint64(4)


def dataset():
    days = np.arange(3).astype("datetime64[D]").astype("datetime64[ns]")
    arrays = {"X": (files.DIMS, X), "T": (files.DIMS[1:], X[0], {"valid_range": [-2.0, 9.0]})}
    made = xarray.Dataset(arrays, {"row": days, "column": list("abcd")})
    made["X"].encoding = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -99}
    return made


def classic(path, form):
    dataset().to_netcdf(path, format=form, engine="netcdf4", unlimited_dims=["row"])


def store(path, version):
    dataset().to_zarr(path, zarr_format=version, consolidated=False)


def recovery(path):
    dataset()[["X"]].to_netcdf(source := path.with_name("source.nc"))
    command = [sys.executable, "-m", "invariantc", "recover", source, "--output", path]
    subprocess.run(command, check=True, capture_output=True)


def model(path):
    ic.save_model(ic.models.Tucker((2, 2, 2)).fit(X), path)


def read_tensors(path):
    """Every variable that the seeds have. It is an error only if none can be read."""
    failures = []
    for name in (names := [None, *MATLAB, "M"]):
        try:
            found = ic.load(path, name)
            data = found.data if isinstance(found, ic.LabelledTensor) else found
            if not isinstance(data, ic.SparseTensor):
                is_small = prod(data.shape) <= MOST_READ
                block = np.array(data if is_small else data[(slice(2),) * data.ndim])
                assert block.dtype.kind in "biuf"
                assert block.shape == data.shape or not is_small
        except ic.InvariantError as error:
            failures.append(error)
    if len(failures) == len(names):
        raise failures[0]


BLOSC = {"version": 2, "compressors": numcodecs.Blosc(), "chunks": X.shape}
SEEDS = {
    "x.npy": (partial(files.npy, X=X[:1, :2]), change_file),
    "x.npz": (lambda path: np.savez(path, X=X[:1, :2], T=X[0, 0]), change_zip),
    "v4.mat": (mat4, change_file),
    "v5.mat": (mat5, change_file),
    "v7.mat": (mat5, change_then_compress),
    "v73.mat": (mat73, change_tree),
    "cdf1.nc": (partial(classic, form="NETCDF3_CLASSIC"), change_file),
    "cdf2.nc": (partial(classic, form="NETCDF3_64BIT"), change_file),
    "cdf5.nc": (partial(classic, form="NETCDF3_64BIT_DATA"), change_file),
    "v2.zarr": (partial(store, version=2), change_store),
    "v3.zarr": (partial(store, version=3), change_store),
    "blosc.zarr": (partial(files.zarr_array, X=X, **BLOSC), change_store),
    "sharded.zarr": (partial(files.zarr_array, X=X, shards=(4, 6, 6)), change_store),
    "zarr.zip": (partial(files.zarr_zip, X=X[:2, :3]), change_zip),
    "recovery.npz": (recovery, change_archive),
    "model.npz": (model, change_archive),
}
READERS = {"recovery.npz": ic.load_recovery, "model.npz": ic.load_model}


def outcome(call, seconds=SECONDS):
    """What the call does in a process of its own."""
    start = psutil.Process().memory_info()
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_AS, (start.vms + ADDRESS_SPACE,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(6 * seconds)  # for a wait that takes no processor time
        status = "tensor"
        try:
            call()
        except ic.InvariantError:
            status = "refused"
        except BaseException:
            traceback.print_exc(-2)
            status = "other error"
        os._exit(OUTCOMES.index(status))
    _, status, usage = os.wait4(child, 0)
    if os.WIFSIGNALED(status):
        return "hang" if os.WTERMSIG(status) in (signal.SIGXCPU, signal.SIGALRM) else "crash"
    is_large = usage.ru_maxrss * 1024 > start.rss + BLOW_UP
    return "blow-up" if is_large else OUTCOMES[os.WEXITSTATUS(status)]


def copy(source, target):
    with suppress(FileNotFoundError, NotADirectoryError):
        shutil.rmtree(target)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, target)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", default=list(SEEDS), help=", ".join(SEEDS))
    parser.add_argument("--cases", type=int, default=500, help="for each file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=Path("fuzz-failures"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # Imported once, and not by each child.
    ic.load, ic.load_model, ic.load_recovery, ic.models.Tucker  # noqa: B018
    xarray.decode_cf(xarray.Dataset({"t": ("t", [0], {"units": "days since 2000-01-01"})}))
    total = Counter()
    print(f"{'':14}" + "".join(f"{name:>12}" for name in OUTCOMES), flush=True)
    with TemporaryDirectory() as folder:
        for name in options.files:
            (write, change), counts = SEEDS[name], Counter()
            valid, case = Path(folder, name), Path(folder, f"case-{name}")
            read = READERS.get(name, read_tensors)
            assert outcome(partial(write, valid), 120) in ("tensor", "blow-up")
            assert outcome(partial(read, valid)) == "tensor"
            for number in range(options.cases):
                copy(valid, case)
                change(case, random.Random(f"{options.seed} {name} {number}"))
                counts[found := outcome(partial(read, case))] += 1
                if found not in OUTCOMES[:2]:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    copy(case, options.keep / f"{found.split()[0]}-{options.seed}-{number}-{name}")
            print(f"{name:14}" + "".join(f"{counts[each]:12}" for each in OUTCOMES), flush=True)
            total += counts
    print(f"{'all':14}" + "".join(f"{total[each]:12}" for each in OUTCOMES))
    return any(total[each] for each in OUTCOMES[2:])


if __name__ == "__main__":
    sys.exit(main())
