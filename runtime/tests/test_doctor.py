from crosswarp.cli import main


def test_a_device_that_schedules_for_itself_is_well(capsys):
    assert main(["doctor", "npu"]) == 0
    assert "ok      npu:0" in capsys.readouterr().out
