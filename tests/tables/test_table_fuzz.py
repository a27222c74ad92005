import subprocess
import sys
from pathlib import Path


def test_damaged_logs_are_read_or_refused_within_a_cap_on_memory_and_time():
    command = [sys.executable, "-m", "tests.tables.fuzz", "300"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert 30 < int(ran.stdout) < 270
