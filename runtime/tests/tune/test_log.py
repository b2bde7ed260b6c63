import json

import pytest

import crosswarp as cw
from crosswarp.tune import Config, Log, Record

FIRST_FORMAT = (
    '{"format": 1, "operator": "dense", "workload": "w", "device": "d", "config": {"rows": [2, 16, 2]}, '
    '"outcome": "timed", "seconds": 0.5, "reason": ""}\n'
)
RECORD = Record("dense", "w", "d", {"rows": (2, 16, 2)}, "timed", 0.5)


def test_the_first_format_opens(tmp_path):
    (tmp_path / "log").write_text(FIRST_FORMAT)
    assert Log(tmp_path / "log").best(RECORD.key) == RECORD


def test_the_best_is_the_quickest_that_was_right_for_that_key(tmp_path):
    log = Log(tmp_path / "new" / "log")
    assert log.best(RECORD.key) is None
    log.append(Record("dense", "w", "d", {}, "timed", 0.6))
    log.append(RECORD)
    log.append(Record("dense", "w", "d", {}, "wrong"))
    log.append(Record("dense", "w", "another device", {}, "timed", 0.1))
    assert log.best(RECORD.key) == RECORD


@pytest.mark.parametrize("whole", [0, 1])
def test_a_line_torn_anywhere_costs_only_itself(whole, tmp_path):
    for cut in range(len(FIRST_FORMAT) - 1):
        (path := tmp_path / str(cut)).write_text(FIRST_FORMAT * whole + FIRST_FORMAT[:cut])
        assert Log(path).records(RECORD.key) == [RECORD] * whole
        Log(path).append(RECORD)
        assert Log(path).records(RECORD.key) == [RECORD] * (whole + 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [(FIRST_FORMAT.replace(": 1", ": 2"), "format 2.*upgrade"), ("import os\n", "not a tuning log")],
)
def test_what_it_cannot_read_is_named(text, message, tmp_path):
    (tmp_path / "log").write_text(text)
    with pytest.raises(cw.ArgumentError, match=message):
        Log(tmp_path / "log").records(RECORD.key)


PLAIN = json.loads(FIRST_FORMAT)
LAYOUTS = {
    "compact": (json.dumps(PLAIN, separators=(",", ":")) + "\n") * 2,
    "sorted": (json.dumps(PLAIN, sort_keys=True) + "\n") * 2,
    "pretty": (json.dumps(PLAIN, indent=2) + "\r\n") * 2,
    "array": json.dumps([PLAIN] * 2, indent=1),
    "blank lines and no last newline": f"\r\n \r\n{FIRST_FORMAT}\r\n\r\n  {FIRST_FORMAT}".rstrip(),
    "joined": f"{FIRST_FORMAT.strip()}\ufeff{FIRST_FORMAT}{FIRST_FORMAT[:50]}".replace("\n", "\r"),
    "joined after a torn line": FIRST_FORMAT[:30] + FIRST_FORMAT * 2,
    "respelled": FIRST_FORMAT.replace(": 1", ": 1.0") + FIRST_FORMAT.replace('0.5, "reason": ""', '"5e-1"'),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_reformatted_log_reads_the_same_and_takes_more(layout, tmp_path):
    marked = [("\ufeff" + LAYOUTS[layout]).encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")]
    for number, data in enumerate([LAYOUTS[layout].encode(), *marked]):
        (path := tmp_path / str(number)).write_bytes(data)
        assert Log(path).records(RECORD.key) == [RECORD] * 2
        Log(path).append(RECORD)
        Log(path).append(RECORD)
        assert Log(path).records(RECORD.key) == [RECORD] * 4
        assert path.read_bytes().startswith(data)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.5", "true", "`seconds` must be a positive number, not true"),
        ("0.5", "-0.5", "`seconds` must be a positive number"),
        ("0.5", "0,5", "not JSON"),
        ('""}', '"",}', "not JSON"),
        ('"dense"', "dense", "not JSON"),
        ('"device"', '"devise"', "it has no `device`"),
        ('"timed"', '"Timed"', "`outcome` must be one of timed, "),
        ('"w"', "7", "`workload` must be a string"),
        ("[2, 16, 2]", "{}", "cannot be an object"),
        (": 1", ": 0", "`format` must be 1"),
        (FIRST_FORMAT, "7\n", "7 is not a record"),
    ],
)
def test_a_mistake_in_a_record_is_named_with_its_line(old, new, cause, tmp_path):
    (tmp_path / "mine").write_text(FIRST_FORMAT + "\n" + FIRST_FORMAT.replace(old, new) + FIRST_FORMAT)
    with pytest.raises(cw.ArgumentError, match=f"mine, line 3: .*{cause}"):
        Log(tmp_path / "mine").records(RECORD.key)


def chosen(tmp_path, config):
    (tmp_path / "mine").write_text(FIRST_FORMAT.replace('{"rows": [2, 16, 2]}', config))
    config = Config(Log(tmp_path / "mine").best(RECORD.key).config, lenient=True)
    return config.knob("step", (1, 8), 4), config.split("tile", [(1, 2), (16,)], (1, 16))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("step", "tile"), [("8.0", "[2.0, 1.6e1]"), ('"8"', '["2", 16]'), ('" 8.0"', '"[2, 16]"')])
def test_a_respelled_choice_is_the_same_choice(step, tile, tmp_path):
    assert repr(chosen(tmp_path, f'{{"step": {step}, "tile": {tile}, "gone": 1}}')) == "(8, (2, 16))"


@pytest.mark.parametrize("step", ["true", "null", "-8", "8.5", '"eight"', "[8]", "NaN"])
def test_a_choice_of_the_wrong_kind_is_an_error_that_names_the_log(step, tmp_path):
    with pytest.raises(cw.ArgumentError, match="mine, line 1: `step` cannot be"):
        chosen(tmp_path, f'{{"step": {step}, "tile": [2, 16]}}')


@pytest.mark.parametrize("entry", ['"step": 7', '"stpe": 8'])
def test_a_choice_that_is_not_offered_gives_the_default_with_a_warning(entry, tmp_path):
    with pytest.warns(UserWarning, match="mine, line 1.* `step`"):
        assert chosen(tmp_path, f'{{{entry}, "tile": [2, 16]}}') == (4, (2, 16))
