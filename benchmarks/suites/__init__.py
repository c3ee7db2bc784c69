"""Each module here is a part of the table: its `measure(plan)` yields rows."""
