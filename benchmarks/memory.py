"""Compares the memory that `--dry_run --device` plans for a run with the peak that the run then reaches.

The peak is the device's on an accelerator, and that of the whole process on a CPU.
"""

import argparse
import json
import re
import resource
import subprocess
import sys

import jax

from glossax import cli
from glossax.devices import catalogue, hardware


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="pretrain or finetune, and its flags")
    command = parser.parse_args().command
    if status := cli.main(command):
        sys.exit(status)

    device, name = jax.local_devices()[0], catalogue.CPU
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if hardware.is_accelerator():
        peak = device.memory_stats()["peak_bytes_in_use"]
        name = catalogue.name_of(device.device_kind, jax.device_count())
    report = {"measured_gb": round(peak / 1e9, 2)}
    if name:
        planning = [sys.executable, "-m", "glossax", *command, "--dry_run", f"--device={name}"]
        plan = subprocess.run(planning, check=True, stdout=subprocess.PIPE, text=True).stdout
        report["planned_gb"] = float(re.findall(r"memory: ([\d.]+)", plan)[0])
    print(json.dumps(report))


if __name__ == "__main__":
    main()
