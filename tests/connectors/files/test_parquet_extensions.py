from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

from tests.connectors.files.reading import rows_of


def test_uuid_and_json_columns_read_as_their_text(tmp_path):
    item, context = UUID(int=7), '{"visits": 3}'
    typed = {
        "action": pa.array([item.bytes], pa.uuid()),
        "context": pa.array([context], pa.json_()),
    }
    plain = {"action": [str(item)], "context": [context]}
    for name, columns in ("typed", typed), ("plain", plain):
        pq.write_table(pa.table(columns | {"reward": [1]}), tmp_path / f"{name}.parquet")
    assert rows_of(tmp_path / "typed.parquet") == rows_of(tmp_path / "plain.parquet")
    assert rows_of(tmp_path / "typed.parquet")[0][1] == str(item)
