import subprocess

from harness.servers import BIN


def test_schemathesis_finds_no_fault_and_no_answer_outside_the_document(server, tmp_path):
    checks = [
        "not_a_server_error",
        "status_code_conformance",
        "content_type_conformance",
        "response_schema_conformance",
    ]
    command = [BIN / "schemathesis", "run", f"{server.url}/docs.json", "--checks", ",".join(checks)]
    command += ["--seed", "1", "--max-examples", "25", "--phases", "coverage,fuzzing"]
    command += ["--request-timeout", "60", "--suppress-health-check", "all", "--no-shrink"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-6000:]
