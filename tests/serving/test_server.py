import asyncio
import json
import logging
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import glossax
from glossax import limits
from glossax.messages import LOGGER, UserError
from glossax.serving import annotation, batching, served
from glossax.text import conllu
from tests.serving.running import running

pytestmark = pytest.mark.slow

TEXT = "The baker's boat leaves. Tom stays in Oban, <b>é</b>!\n\nIt rains."
ALL_STEPS = {"tokenizer": "", "tagger": "", "parser": ""}


@pytest.fixture(scope="module")
def models(untrained_export):
    return served.load([f"english-tiny={untrained_export}"])


@pytest.fixture(scope="module")
def client(models):
    with running(models, max_bytes=50_000) as client:
        yield client


def process(client, **parameters):
    response = client.post("/process", data=parameters)
    assert response.status_code == 200, response.text
    return response.json()["result"]


def test_udpipes_protocol_gives_what_predict_writes_however_it_is_called(client, untrained_export, tmp_path, cli):
    (path := tmp_path / "text.txt").write_text(TEXT)
    expected = cli("predict", f"--model={untrained_export}", f"--input={path}", "--raw").out
    responses = [
        client.get("/process", params=ALL_STEPS | {"data": TEXT}),
        client.post("/process", data=ALL_STEPS | {"data": TEXT, "model": "english"}),
        client.post(
            "/process", data=ALL_STEPS, files={"data": ("a.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig"))}
        ),
        client.post("/process?parser", content=f"tokenizer&tagger=&data={TEXT}".encode()),  # unescaped, as by curl
    ]
    assert [one.json() for one in responses] == [
        {"model": "english-tiny", "acknowledgements": [], "result": expected}
    ] * 4
    assert client.get("/models").json() == {
        "models": {"english-tiny": list(ALL_STEPS)},
        "default_model": "english-tiny",
    }


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"data": "We go. It rains.", "tokenizer": "", "output": "horizontal"}, "We go .\nIt rains .\n"),
        ({"data": "We go. It\nrains.", "tokenizer": "presegmented", "output": "horizontal"}, "We go . It\nrains .\n"),
        (
            {"data": "We  go. It rains.", "tokenizer": "", "output": "plaintext=normalized_spaces"},
            "We go.\nIt rains.\n",
        ),
        ({"data": "New\u00a0York .\n\nGo", "input": "horizontal", "output": "vertical"}, "New York\n.\n\nGo\n\n"),
        ({"data": "New York\tx\r\n.\r\n\r\nGo", "input": "vertical", "output": "horizontal"}, "New\u00a0York .\nGo\n"),
        ({"data": " \n", **ALL_STEPS}, ""),
        ({"data": ""}, ""),
        ({"data": "# a\r1\tGo" + "\t_" * 8 + "\r\r", "output": "horizontal"}, "Go\n"),
    ],
)
def test_udpipes_formats(parameters, expected, client):
    assert process(client, **parameters) == expected


def test_token_ranges_index_the_text(client):
    sentences = conllu.parse(process(client, data=TEXT, tokenizer="ranges"), "result")
    ranges = [map(int, misc["TokenRange"].split(":")) for sentence in sentences for misc in sentence.misc]
    assert [TEXT[start:end] for start, end in ranges] == [word for one in sentences for word in one.words]


@pytest.mark.parametrize(("step", "kept", "filled"), [("tagger", "deprel", "upos"), ("parser", "upos", "deprel")])
def test_one_step_leaves_the_other_columns_alone(step, kept, filled, client):
    given = "# note = mine\n1\tGo\tx\tMINE\t_\t_\t0\tmine\t_\tA=b\n\n"
    (before,), (after,) = (conllu.parse(text, "text") for text in (given, process(client, data=given, **{step: ""})))
    assert (after.lines[0], after.column(kept), after.misc) == (before.lines[0], before.column(kept), before.misc)
    assert after.column(filled) != before.column(filled)


@pytest.mark.parametrize(
    ("task", "fields"),
    [("ud", {}), ("ner", {}), ("classify", {}), ("nli", {"pair": "It is so"}), ("qa", {"question": "Who?"})],
)
def test_the_json_api_returns_the_documents_of_the_python_api(task, fields, client, untrained_export):
    expected = glossax.load(untrained_export)(glossax.Document(TEXT, **fields), task=task).to_dict()
    answer = client.post("/annotate", json={"task": task, "documents": [{"text": TEXT, **fields}]}).json()
    assert answer == {"model": "english-tiny", "task": task, "documents": [expected]}


def test_words_that_are_given_stay_as_they_are(client):
    asked = {"documents": [{"words": [["We go.", "<"]]}, {"conllu": "1\tGo!" + "\t_" * 8}, ""], "also": ["conllu"]}
    answer = client.post("/annotate", json=asked).json()
    assert [one.words for one in conllu.parse(answer["conllu"], "answer")] == [["We go.", "<"], ["Go!"]]


@pytest.mark.parametrize(
    ("path", "request_", "status", "cause"),
    [
        ("/process", {"data": {"tagger": ""}}, 400, "data is missing"),
        ("/process", {"data": {"data": "a", "model": "/etc"}}, 400, "no model '/etc'"),
        ("/process", {"data": {"data": "a", "model": "google-bert/bert-base-cased"}}, 400, "there is no model"),
        ("/process", {"data": {"data": "1\ta\n"}}, 400, "data:1"),
        ("/process", {"data": {"data": "a", "input": "xml"}}, 400, "input format 'xml'"),
        ("/process", {"data": {"data": "a", "tokenizer": "joint_with_parsing"}}, 400, "tokenizer option"),
        ("/process", {"content": b"tokenizer&data=caf%E9"}, 400, "not in UTF-8"),
        ("/process", {"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        (
            "/process",
            {"data": {"data": "a " * (limits.PARSED_WORDS + 1), "input": "horizontal", "parser": ""}},
            413,
            "5,000",
        ),
        ("/process", {"data": {"data": "a" * 50_000}}, 413, "50,000 bytes"),
        ("/annotate", {"content": iter([b" " * 30_000] * 2)}, 413, "50,000 bytes"),
        ("/annotate", {"content": b"{", "headers": {"Content-Type": "application/json"}}, 422, "JSON"),
        (
            "/annotate",
            {"content": b"[" * 9000, "headers": {"Content-Type": "application/json"}},
            400,
            "parsing the body",
        ),
        ("/annotate", {"json": {"text": "a"}}, 422, "documents: Field required"),
        ("/annotate", {"json": {"documents": [{}]}}, 400, "one of text, words and conllu"),
        ("/annotate", {"json": {"documents": [{"words": [[]]}]}}, 400, "no words"),
        ("/annotate", {"json": {"documents": ["a"], "task": "qa"}}, 400, "document 1 has no question"),
        ("/annotate", {"json": {"documents": [{"text": "a", "question": "b"}]}}, 400, "does not read"),
        ("/annotate", {"json": {"documents": ["a"], "task": "sing"}}, 400, "no task 'sing'"),
        (
            "/annotate",
            {"content": b'{"documents": ["\\ud83d"]}', "headers": {"Content-Type": "application/json"}},
            400,
            "surrogate",
        ),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(path, request_, status, cause, client):
    response = client.post(path, **request_)
    assert (response.status_code, cause in response.text) == (status, True), response.text


def test_requests_that_arrive_together_get_their_own_answers(client):
    texts = [f"Boat {number} leaves for {'Oban ' * number}." for number in range(24)]
    requests = [{"data": text, **ALL_STEPS} for text in texts]
    alone = [process(client, **one) for one in requests]
    with ThreadPoolExecutor(25) as pool:
        together = list(
            pool.map(lambda one: client.post("/process", data=one), [*requests[:9], {"data": "bad"}, *requests[9:]])
        )
    assert together.pop(9).status_code == 400
    assert [response.json()["result"] for response in together] == alone


def test_waiting_jobs_share_a_batch_and_one_that_fails_does_so_alone():
    batches, started, go = [], threading.Event(), threading.Event()

    def work(items):
        batches.append(list(items))
        started.set()
        go.wait()
        return [12 // item for item in items]

    async def submit_all(batcher):
        first = asyncio.ensure_future(batcher.submit(work, 1, 1))
        await asyncio.to_thread(started.wait)
        others = [asyncio.ensure_future(batcher.submit(work, item, 4)) for item in (2, 0, 3, 4)]
        await asyncio.sleep(0)
        go.set()
        return await asyncio.gather(first, *others, return_exceptions=True)

    with (batcher := batching.Batcher(most_characters=10)).running():
        results = asyncio.run(submit_all(batcher))
    assert [type(one) if isinstance(one, Exception) else one for one in results] == [
        12,
        6,
        ZeroDivisionError,
        4,
        batching.OverloadedError,
    ]
    assert batches[:2] == [[1], [2, 0, 3]]


def test_overload_is_a_503(client, monkeypatch):
    monkeypatch.setattr(batching, "MOST_WAITING", 0)
    response = client.post("/annotate", json={"documents": ["a"]})
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert client.get("/health").json() == {"status": "ok"}


def test_a_fault_of_the_server_is_logged_without_the_text(client, monkeypatch):
    def fail(documents, also):
        raise KeyError(documents[0].text)

    logged, handler = [], logging.Handler()
    handler.emit = lambda record: logged.append(record.getMessage())
    monkeypatch.setattr(LOGGER, "handlers", [handler])
    monkeypatch.setattr(annotation, "_answer", fail)
    response = client.post("/annotate", json={"documents": [TEXT]})
    assert (response.status_code, "KeyError" in logged[0], "baker" in response.text + logged[0]) == (500, True, False)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),  # as from an image or a script tag
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "rebound.example:8001", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "localhost:8001", "Origin": "http://localhost:8001"}, 200),
        ({"Host": "[::1]:8001"}, 200),
    ],
)
def test_pages_of_other_sites_cannot_call(headers, status, client):
    response = client.get("/models", headers=headers)
    assert (response.status_code, response.headers.get("Access-Control-Allow-Origin")) == (status, None)


def test_a_token_guards_all_but_the_page_and_a_listed_site_may_call(models):
    site, token = {"Origin": "https://friend.example"}, {"Authorization": "Bearer sesame"}
    with running(models, token="sesame", origins=[site["Origin"]]) as client:
        paths = ("/", "/page/page.js", "/health", "/docs", "/info", "/models", "/process", "/annotate")
        assert [client.get(path).status_code for path in paths] == [200] * 4 + [401] * 4
        assert client.get("/info", headers={"Authorization": "Bearer sésame".encode()}).status_code == 401
        assert client.get("/info", headers=token | {"Origin": "https://other.example"}).status_code == 403
        asking = client.options("/annotate", headers=site | {"Access-Control-Request-Method": "POST"})
        called = client.get("/info", headers=site | token | {"Host": "models.example"})
        for response in (asking, called):
            assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (200, site["Origin"])
        assert {"/annotate", "/process", "/health"} <= client.get("/openapi.json").json()["paths"].keys()


def test_mistakes_in_the_command_are_found_before_a_model_loads(cli, monkeypatch):
    monkeypatch.delenv("GLOSSAX_TOKEN", raising=False)
    assert "GLOSSAX_TOKEN" in cli("serve", "--model=none", "--host=0.0.0.0", status=2).err
    assert "start of a site's address" in cli("serve", "--model=none", "--origins=*", status=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "another --host or --port" in cli("serve", "--model=none", f"--port={taken.getsockname()[1]}", status=2).err
        )
    with pytest.raises(UserError, match="two models are called ud"):
        served.load(["a/ud", "b/ud/model"])


def test_the_command_serves_without_jax_and_logs_no_text(untrained_export):
    program = "import sys; sys.modules['jax'] = None; from glossax.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "serve", f"--model=a={untrained_export},b={untrained_export}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = re.fullmatch(r"serving a, b at (\S+)\n", first := server.stdout.readline())
            assert address, first + server.stdout.read()
            answer = httpx2.get(
                f"{address[1]}/process", params={"data": TEXT, "model": "b", **ALL_STEPS}, trust_env=False
            )
            assert (json.loads(answer.text)["model"], "baker" in answer.text) == ("b", True)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.stdout.read() == ""
