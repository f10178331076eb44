"""Choosing the `Source` for data that has named columns."""

from fastreg.data.adapters import UserData, is_dask, is_instance
from fastreg.data.file_source import FileSource, is_file
from fastreg.data.libraries import is_frame
from fastreg.data.source import Source
from fastreg.na_values import NaValues


def has_columns(data: UserData) -> bool:
    return is_frame(data) or is_file(data) or is_instance(data, "dask.dataframe", "DataFrame")


def open_source(data: UserData, na_values: NaValues) -> Source:
    if is_file(data):
        return FileSource(data, na_values)
    if is_dask(data) and not is_instance(data, "xarray", "Dataset", "DataArray"):
        from fastreg.data.dask_source import DaskSource

        return DaskSource(data, na_values)
    return Source(data, na_values)
