import os
import shutil
import subprocess
import sys
from contextlib import closing

import trustme

from tests.conftest import ROOT
from tests.edge.sinks.support import Mosquitto
from tests.support.waiting import until


class Hub(Mosquitto):
    """It takes any token: the sink's own tests judge those."""

    def start(self):
        config = self.folder / "conf"
        config.write_text(config.read_text().replace("password_file", "#"))
        super().start()


def test_it_speaks_and_reports_each_fruit_and_never_the_background(program, tmp_path, monkeypatch):
    example = shutil.copytree(ROOT / "examples" / "fruit_scanner", tmp_path / "example")
    authority, ca, certificate = trustme.CA(), tmp_path / "ca.pem", tmp_path / "hub.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    # The real program, but silent, and with a note of what it is given.
    spoken, speaker = tmp_path / "spoken", tmp_path / "espeak-ng"
    speaker.write_text(f"#!/bin/sh\n{{ cat; echo; }} | tee -a '{spoken}' | {program('espeak-ng')} -q \"$@\"\n")
    speaker.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("IOTHUB_DEVICE_CONNECTION_STRING", "HostName=127.0.0.1;DeviceId=pi;SharedAccessKey=a2V5")

    tls = [f"cafile {ca}", f"certfile {certificate}", f"keyfile {certificate}"]
    with closing(Hub(program, tmp_path / "hub", *tls)) as hub:
        with (example / "edge.toml").open("a") as last_sink:
            last_sink.write(f"port = {hub.port}\nca_file = '{ca}'\n")
        done = subprocess.run([sys.executable, example / "rehearse.py", "rehearsal"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        until(lambda: any(message["annotations"] and message["frame"] >= 24 for message in hub.messages))

    reported = [[found["label"] for found in message["annotations"]] for message in hub.messages]
    assert reported[-3:] == [["apple"], [], ["lemon"]]
    assert not any(reported[:-3])
    # A speaker that is behind skips to the newest.
    assert [line for line in spoken.read_text().splitlines() if line] in (["An apple", "A lemon"], ["A lemon"])
