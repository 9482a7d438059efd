"""One writer for each binary format."""

import shutil

import h5py
import netCDF4
import numpy as np
import scipy.io
import xarray
import zarr
from scipy.io.matlab import MatlabObject

DIMS = ("row", "column", "depth")


def npy(path, X):
    with open(path, "wb") as file:
        np.save(file, X)


def npz(path, X, save=np.savez):
    with open(path, "wb") as file:
        save(file, X=X)


def mat5(path, X, **options):
    scipy.io.savemat(path, {"X": X}, appendmat=False, **options)


def mat73(path, contents, chunked=False):
    """As MATLAB lays a file out: a header before the HDF5, and every array's axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in contents.items():
            _matlab_node(file, name, value, chunked)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def _matlab_node(group, name, value, chunked):
    if isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for field, member in value.items():
            _matlab_node(node, field, member, chunked)
    elif isinstance(value, list):
        return _matlab_node(group, name, np.fromiter(value, object)[:, None], chunked)
    elif np.asarray(value).dtype.kind == "U" and any(rows := np.ravel(value).tolist()):
        codes = [list(map(ord, row.ljust(max(map(len, rows))))) for row in rows]
        node, kind = group.create_dataset(name, data=np.uint16(codes).T), "char"
    elif np.asarray(value).dtype == object:
        store = group.file.require_group("#refs#")
        node, kind = group.create_dataset(name, value.shape[::-1], h5py.ref_dtype), "cell"
        for at, member in np.ndenumerate(value):
            node[at[::-1]] = _matlab_node(store, str(len(store)), member, chunked).ref
    elif isinstance(value, str):
        node, kind = group.create_dataset(name, data=np.uint64([0, 0])), "char"
        node.attrs["MATLAB_empty"] = np.uint8(1)
    elif np.asarray(value).dtype == bool:
        node, kind = group.create_dataset(name, data=np.uint8(value).T), "logical"
    elif np.size(value) == 0:
        node, kind = group.create_dataset(name, data=np.uint64(np.shape(value))), "double"
        node.attrs["MATLAB_empty"] = np.uint8(1)
    else:
        stored = np.atleast_2d(value).T
        options = {"chunks": (1, *stored.shape[1:]), "compression": "gzip"} if chunked else {}
        node, kind = group.create_dataset(name, data=stored, **options), "double"
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def matlab_object(fields, kind):
    record = np.empty((1, 1), [(name, object) for name in fields])
    for name, value in fields.items():
        record[name][0, 0] = value
    return MatlabObject(record, kind)


def pls_fields(X, **given):
    """The fields of a PLS_Toolbox DataSet. Each keyword is ``{mode: (value, its name)}``."""
    fields = {"name": "", "type": "data", "date": np.ones((1, 6)), "data": X}
    for field in ("label", "axisscale", "title", "class", "include"):
        cells = fields[field] = np.empty((X.ndim, 2), object)
        for mode, size in enumerate(X.shape):
            nothing = "" if field in ("label", "title") else np.empty((0, 0))
            default = np.arange(1.0, size + 1) if field == "include" else nothing
            cells[mode, 0], cells[mode, 1] = given.get(field, {}).get(mode, (default, ""))
    return fields


def hdf5(path, X, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("runs/X", data=X, **options)


def netcdf(path, X, form="NETCDF4", unlimited=False, **options):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for mode, size in enumerate(X.shape):
            file.createDimension(DIMS[mode], None if unlimited and mode == 0 else size)
        file.createVariable("X", X.dtype, DIMS[: X.ndim], **options)[:] = X


def zarr_array(path, X, version=3, **options):
    zarr.create_array(path, data=X, zarr_format=version, **{"chunks": (2, 3, 2), **options})


def zarr_group(path, X, version=3):
    zarr.open_group(path, mode="w", zarr_format=version).create_array("runs/X", data=X)


def zarr_zip(path, X):
    with zarr.storage.ZipStore(path, mode="w") as store:
        zarr_array(store, X)


def zipped_folder(path, X):
    zarr_group(path.with_name("inner.zarr"), X, version=2)
    made = shutil.make_archive(path.with_name("made"), "zip", path.parent, "inner.zarr")
    shutil.move(made, path)


def xarray_zarr(path, X, version):
    xarray.Dataset({"X": (DIMS, X)}).to_zarr(path, zarr_format=version, consolidated=version == 2)


WRITERS = {
    "x.npy": npy,
    "x.npz": npz,
    "packed.npz": lambda path, X: npz(path, X, np.savez_compressed),
    "v5.mat": mat5,
    "v7.mat": lambda path, X: mat5(path, X, do_compression=True),
    "toolbox.mat": lambda path, X: mat5(path, {"data": X, "size": np.float64(X.shape)}),
    "v73.mat": lambda path, X: mat73(path, {"X": X}),
    "chunked73.mat": lambda path, X: mat73(path, {"X": X}, chunked=True),
    "toolbox73.mat": lambda path, X: mat73(path, {"X": {"data": X, "size": np.float64(X.shape)}}),
    "matlab.h5": lambda path, X: mat73(path, {"X": X}),
    "x.h5": hdf5,
    "chunked.hdf5": lambda path, X: hdf5(path, X, chunks=(2, 3, 2), compression="gzip"),
    "classic.nc": lambda path, X: netcdf(path, X, "NETCDF3_CLASSIC"),
    "records.nc": lambda path, X: netcdf(path, X, "NETCDF3_64BIT_OFFSET", unlimited=True),
    "wide.nc": lambda path, X: netcdf(path, X, "NETCDF3_64BIT_DATA", unlimited=True),
    "x.nc": netcdf,
    "chunked.nc": lambda path, X: netcdf(path, X, chunksizes=(2, 3, 2), compression="zlib"),
    "netcdf.h5": netcdf,
    "v2.zarr": lambda path, X: zarr_array(path, X, 2),
    "v3.zarr": zarr_array,
    "sharded.zarr": lambda path, X: zarr_array(path, X, shards=(4, 3, 4)),
    "group2.zarr": lambda path, X: zarr_group(path, X, 2),
    "group3.zarr": zarr_group,
    "xarray2.zarr": lambda path, X: xarray_zarr(path, X, 2),
    "xarray3.zarr": lambda path, X: xarray_zarr(path, X, 3),
    "x.zarr.zip": zarr_zip,
    "folder.zip": zipped_folder,
}


def saved(folder, name, X):
    WRITERS[name](folder / name, X)
    return folder / name


def tensor():
    """Three different dimensions, and no two entries alike. One of them is zero."""
    return np.random.default_rng(0).permutation(60).reshape(3, 4, 5) / 4 - 3
