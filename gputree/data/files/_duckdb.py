"""The one place that calls DuckDB."""

import glob
from pathlib import Path
from typing import Any

import pyarrow as pa


def scan(reader: str, path: Path, **settings: Any) -> pa.Table:
    """Run one of DuckDB's table functions on exactly one local file.

    The path and the settings are bound as parameters, so no text of the user's enters the query.
    """
    import duckdb

    # Left on, a folder named "year=2024" would add a column.
    settings["hive_partitioning"] = False
    arguments = ", ".join(f"{name} = ${name}" for name in settings)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            result = connection.execute(
                f"SELECT * FROM {reader}($path, {arguments})",
                {"path": glob.escape(str(path.absolute())), **settings},
            )
            return result.to_arrow_table()
        except duckdb.Error as error:
            raise ValueError(str(error)) from None
