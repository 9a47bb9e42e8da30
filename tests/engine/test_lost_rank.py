"""A rank that stops answering without closing its sockets, as on a node that has died."""

import os
import socket
import subprocess
import sys

PROGRAM = """
import os, sys, time
from datetime import timedelta
import torch
from bench.engine import distributed

distributed.STEP_TIMEOUT = timedelta(seconds=3)
torch.distributed.init_process_group = lambda *given, start=torch.distributed.init_process_group, **options: start(
    *given, **options, init_method=sys.argv[1], rank=int(sys.argv[2]), world_size=2
)
ranks = distributed.join(torch.device("cpu"))
if not ranks.leads:
    time.sleep(5)  # filling its cache
ranks.start_equal(torch.nn.Linear(1, 1))
print("started", flush=True)
if not ranks.leads:
    time.sleep(600)
try:
    ranks.average([torch.ones(2)])
except distributed.RankLost as error:
    print(error, flush=True)
"""


def test_ranks_wait_long_for_a_stage_to_start_and_briefly_within_it(tmp_path):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    command = [sys.executable, "-c", PROGRAM, (tmp_path / "meeting").as_uri()]
    with subprocess.Popen([*command, "1"], env=environment, stdout=subprocess.DEVNULL) as silent:
        try:
            leader = subprocess.run([*command, "0"], env=environment, capture_output=True, text=True, timeout=120)
        finally:
            silent.kill()
    assert leader.stdout.startswith("started\nAnother rank ended or stopped answering"), leader.stderr
