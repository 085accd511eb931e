import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearwise_service.formats import FileLimits
from nearwise_service.formats.limits.parquet_limits import page_sizes
from tests.formats.samples import read, refusal
from tests.formats.test_sources import written

ROWS = 3000
TABLE = pa.table(
    {
        "x": np.arange(ROWS) / 7,
        "label": ["a", None, "b"] * (ROWS // 3),
        "empty": pa.nulls(ROWS, pa.float64()),
        "on": [True, False] * (ROWS // 2),
        "list": [[1, 2]] * ROWS,
    }
)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"data_page_version": "2.0", "data_page_size": 500, "row_group_size": 1100},
        {"use_dictionary": False, "write_page_index": True, "write_page_checksum": True},
    ],
)
def test_page_sizes_add_up_to_the_footers(options):
    stream = io.BytesIO(written(pq.write_table, TABLE, **options))
    metadata = pq.read_metadata(stream)
    sizes = list(page_sizes(stream, metadata))
    total = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    assert total - 100 * len(sizes) < sum(sizes) < total
    assert read(stream.getvalue()).values[:, 0].tolist() == TABLE["x"].to_pylist()


@pytest.mark.parametrize(("place", "expected"), [(7, "once unpacked"), (9, "do not agree")])
def test_a_page_that_claims_a_gigabyte_is_not_read(place, expected):
    content = written(pq.write_table, pa.table({"x": [1.5]}), compression="none")
    # The first page's unpacked and packed sizes, both 8, follow the magic and the page's type.
    assert content[6:10] == b"\x15\x10\x15\x10"
    damaged = content[:place] + b"\x80\x80\x80\x80\x08" + content[place + 1 :]
    assert expected in refusal(damaged, limits=FileLimits(bytes=1 << 20))
