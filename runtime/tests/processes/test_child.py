import io
import os
import signal
from contextlib import closing
from functools import partial

import pytest

from crosswarp.processes.channel import Channel
from crosswarp.processes.child import Child, SessionChild

SCRIPT = """
import os, time

def echo_and_die(parent, greeting):
    parent.send(greeting + parent.receive())
    parent.receive()
    if not (holder := os.fork()):
        time.sleep(100)
        os._exit(0)
    parent.send(holder)
    os.kill(os.getpid(), 15)
"""


@pytest.mark.parametrize(
    "start", [Child, SessionChild, partial(SessionChild, fork=True)], ids=["new", "session", "fork"]
)
def test_a_death_is_seen_after_the_last_message_though_the_pipe_stays_open(start, tmp_path, monkeypatch):
    (tmp_path / "mortal_child.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    from mortal_child import echo_and_die

    data = bytes(range(256)) * 4096
    with start(echo_and_die, b"hello") as child:
        child.send(data)
        assert child.receive(60) == b"hello" + data
        with pytest.raises(TimeoutError):
            child.receive(0.01)
        child.send("go on")
        assert child.status(60) == -signal.SIGTERM
        holder = child.receive(60)
        try:
            with pytest.raises(EOFError):
                child.receive(60)
        finally:
            os.kill(holder, signal.SIGKILL)


def test_a_message_may_follow_other_output_and_arrive_in_parts():
    wire = io.BytesIO()
    Channel(io.BytesIO(), wire).send("whole")
    reading, writing = os.pipe()
    with closing(Channel(os.fdopen(reading, "rb"), io.BytesIO())) as channel:
        for byte in b"a banner" + wire.getvalue():
            with pytest.raises(TimeoutError):
                channel.receive(0)
            os.write(writing, bytes([byte]))
        os.write(writing, wire.getvalue()[:-1])
        os.close(writing)
        assert channel.receive() == "whole"
        with pytest.raises(EOFError):
            channel.receive()
