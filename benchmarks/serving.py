"""Loads `glossax serve` with many clients, and compares its answers and its speed with those of `glossax predict`.

python benchmarks/serving.py --model=student-onnx --text=paragraphs.txt --clients=32 --seconds=300

Each line of the text is a request. The server has one core, as has `predict` before and after it, and the clients have
the others. It needs Linux.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

from glossax.text import conllu


def command(core: int, *arguments: str) -> list[str]:
    return ["taskset", "-c", str(core), sys.executable, "-m", "glossax", *arguments]


def rows(treebank: str) -> list[str]:
    return [line for line in treebank.splitlines() if not line.startswith("# sent_id")]


def predict(core: int, model: str, texts: Sequence[str]) -> tuple[str, float]:
    """Returns the annotation, and the seconds that it took."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt") as file:
        file.write("\n\n".join(texts))
        file.flush()
        start = time.perf_counter()
        flags = f"--model={model}", f"--input={file.name}", "--lines=paragraphs"
        done = subprocess.run(command(core, "predict", *flags), capture_output=True, text=True, check=True)
    return done.stdout, time.perf_counter() - start


def by_text(treebank: str, texts: Sequence[str]) -> list[list[conllu.Sentence]]:
    sentences, found = iter(conllu.parse(treebank, "predict")), []
    for text in texts:
        left, own = len("".join(text.split())), []
        while left > 0:
            own.append(next(sentences))
            left -= sum(len("".join(token.form.split())) for token in own[-1].tokens)
        found.append(own)
    return found


def megabytes(process: int) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) // 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=300)
    args = parser.parse_args()
    core, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [core])
    texts = [line for line in args.text.read_text(encoding="utf-8").splitlines() if line.strip()]

    start_up = min(predict(core, args.model, texts[:1])[1] for _ in range(2))
    treebank, before = predict(core, args.model, texts)
    expected = [(rows(conllu.to_text(own)), sum(map(len, own))) for own in by_text(treebank, texts)]
    turns = itertools.count()

    def client(port: int, end: float) -> list[tuple[int, bool, float]]:
        connection, answers = http.client.HTTPConnection("127.0.0.1", port), []
        while (start := time.perf_counter()) < end:
            index = next(turns) % len(texts)
            connection.request(
                "POST", "/process", urlencode({"data": texts[index], "tokenizer": "", "tagger": "", "parser": ""})
            )
            found = rows(json.load(connection.getresponse())["result"])
            answers.append((expected[index][1], found == expected[index][0], time.perf_counter() - start))
        return answers

    serve = command(core, "serve", f"--model={args.model}", "--port=0")
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(args.clients) as pool:
        try:
            port, start = int(server.stderr.readline().rpartition(":")[2]), time.perf_counter()
            clients = [pool.submit(client, port, start + args.seconds) for _ in range(args.clients)]
            memory = [time.sleep(args.seconds / 5) or megabytes(server.pid) for _ in range(5)]
            words, are_same, waits = zip(*(answer for one in clients for answer in one.result()), strict=True)
            rate = sum(words) / (time.perf_counter() - start)
        finally:
            server.terminate()

    seconds = (before + predict(core, args.model, texts)[1]) / 2 - start_up
    of_predict = sum(count for _, count in expected) / seconds
    report = {"requests": len(words), "differing": are_same.count(False), "megabytes_at_each_fifth": memory}
    report |= {"words_per_second": round(rate), "times_predict": round(rate / of_predict, 2)}
    print(json.dumps(report | {"median_seconds": round(sorted(waits)[len(waits) // 2], 3)}))


if __name__ == "__main__":
    main()
