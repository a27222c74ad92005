import subprocess
import sys


def test_damaged_files_give_an_array_or_a_clear_error_within_capped_memory_and_time():
    run = subprocess.run(
        [sys.executable, "-m", "tests.service.inputs.fuzz", "60"], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr[-2000:]
    decoded, refused = (int(line.split()[0]) for line in run.stdout.splitlines()[:2])
    assert decoded > 100 and refused > 100
