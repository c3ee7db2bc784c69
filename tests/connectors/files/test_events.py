import json

from stream_bandit_connectors.files import InvalidRow, read_events


def events_in(tmp_path, text, kind):
    (tmp_path / "events.csv").write_text(text)
    return list(read_events(tmp_path / "events.csv", kind))


def test_json_lines_come_untouched_with_their_numbers(tmp_path):
    (tmp_path / "events.jsonl").write_bytes(b'\xef\xbb\xbf{"id":  1}\r\n\n  \n{oops\xff\n')
    events = list(read_events(tmp_path / "events.jsonl", "reward"))
    assert events == [(1, b'{"id":  1}'), (4, b"{oops\xff")]


def test_other_columns_of_an_impression_are_its_context(tmp_path):
    [(line, event)] = events_in(tmp_path, "id,ts,item,position,visits\n007,5,a,1,3\n", "impression")
    assert line == 2
    assert json.loads(event) == {
        "id": "007",
        "time": 5,
        "action": "a",
        "position": 1,
        "context": {"visits": 3},
    }


def test_a_bare_click_has_no_reward_field(tmp_path):
    [(_, event)] = events_in(tmp_path, "id,time\ne1,5\n", "reward")
    assert json.loads(event) == {"id": "e1", "time": 5}


def test_an_empty_reward_cell_is_invalid_and_keeps_its_id(tmp_path):
    events = events_in(tmp_path, "id,time,reward\ne1,5,\ne2\ne3,5,2\n", "reward")
    assert [(line, type(event)) for line, event in events] == [
        (2, InvalidRow),
        (3, InvalidRow),
        (4, bytes),
    ]
    assert json.loads(events[0][1]) == {"id": "e1", "time": 5, "reward": events[0][1].reason}


def test_a_nan_feature_does_not_pass_as_absent(tmp_path):
    [(_, event)] = events_in(tmp_path, "id,action,x\ne1,a,nan\n", "impression")
    assert "expected a finite number" in event.reason
